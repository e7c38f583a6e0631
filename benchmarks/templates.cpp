// Thousands of template instances: decompositions over several matrix types, and regular
// expressions.
#include <Eigen/Dense>
#include <regex>

template <class Matrix> double decompose(const Matrix &a) {
  Matrix solutions = a.partialPivLu().solve(a) + a.householderQr().solve(a) + a.ldlt().solve(a);
  return solutions.norm() + Eigen::SelfAdjointEigenSolver<Matrix>(a).eigenvalues().sum();
}

template double decompose(const Eigen::MatrixXd &);
template double decompose(const Eigen::MatrixXf &);
template double decompose(const Eigen::Matrix<double, 6, 6> &);

template <class Text> Text replace_matches(const Text &text, const Text &pattern) {
  return std::regex_replace(text, std::basic_regex<typename Text::value_type>(pattern), pattern);
}

template std::string replace_matches(const std::string &, const std::string &);
template std::wstring replace_matches(const std::wstring &, const std::wstring &);
