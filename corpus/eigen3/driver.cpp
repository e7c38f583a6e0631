// Dense, fixed-size and sparse expressions with Eigen, in phases of about equal time.
#include "common/inputs.h"
#include <Eigen/Cholesky>
#include <Eigen/Geometry>
#include <Eigen/SparseCore>
#include <vector>
using namespace Eigen;

constexpr int N = 96, POINTS = 1000, ROWS = 3000;
static MatrixXd a(N, N), b(N, N), definite, out(N, N);
static MatrixXf a32, b32, out32;
static MatrixXcf complex32(N, N);
static ArrayXXi levels;
static VectorXd x(N), y(N), wide(ROWS), wide_out(ROWS);
static Matrix3Xf cloud(3, POINTS), moved(3, POINTS);
static std::vector<Matrix4f> transforms(POINTS);
static std::vector<Triplet<double>> entries;
static SparseMatrix<double> sparse(ROWS, ROWS), flipped;

static double product() {
  out.noalias() = a * b;
  return out(3, 5);
}

static double float_product() {
  out32.noalias() = a32.transpose() * b32;
  return out32(3, 5);
}

static double matrix_vector() {
  y.noalias() = a * x;
  return y(3);
}

static double transposed_vector() {
  y.noalias() = a.transpose() * x;
  return y(3);
}

static double symmetric_vector() {
  y.noalias() = a.selfadjointView<Lower>() * x;
  return y(3);
}

static double substitution() {
  y = definite.triangularView<Lower>().solve(x);
  return y(N - 1);
}

static double rank_update() {
  out.noalias() += x * y.transpose();
  return out(3, 5);
}

static double ldlt() {
  static LDLT<MatrixXd> factors;
  return factors.compute(definite).vectorD().sum();
}

static double rotations() {
  for (int i = 1; i < N; i++)
    out.applyOnTheLeft(i - 1, i, JacobiRotation<double>(0.6, 0.8));
  return out(3, 5);
}

static double stencil() {
  constexpr int M = N - 2;
  out32.block(1, 1, M, M) = 0.25f * (a32.block(0, 1, M, M) + a32.block(2, 1, M, M) +
                                     a32.block(1, 0, M, M) + a32.block(1, 2, M, M));
  return out32(3, 5);
}

static double selection() {
  out = (a.array() > b.array()).select(a.array().square(), b.array().abs());
  return out(3, 5);
}

static double row_norms() {
  y = a.rowwise().norm();
  return y(3);
}

static double centring() {
  out = a.rowwise() - a.colwise().mean().eval();
  return out(3, 5);
}

static double largest() {
  Index row, column;
  a32.cwiseAbs().maxCoeff(&row, &column);
  return row * N + column;
}

static double transposition() {
  out32 = a32.transpose();
  return out32(3, 5);
}

static double clamping() { return (levels * 3 + 7).max(-100).min(100).sum(); }

static double complex_sum() { return complex32.cwiseProduct(complex32).sum().real(); }

static double small_products() {
  Matrix4f sum = Matrix4f::Zero();
  for (int i = 1; i < POINTS; i++)
    sum += transforms[i - 1] * transforms[i];
  return sum.sum();
}

static double small_inverses() {
  Matrix4f sum = Matrix4f::Zero();
  for (auto &transform : transforms)
    sum += transform.inverse();
  return sum.sum();
}

static double quaternions() {
  Quaternionf turn = Quaternionf::Identity(), step(0.8f, 0.36f, 0.48f, 0);
  for (int i = 0; i < POINTS; i++) {
    turn = (turn * step).normalized();
    moved.col(i) = turn * Vector3f(cloud.col(i));
  }
  return moved(1, 500);
}

static double normals() {
  for (int i = 1; i < POINTS; i++)
    moved.col(i) = cloud.col(i - 1).cross(cloud.col(i)).normalized();
  return moved(1, 500);
}

static double nearest_point() {
  Index at;
  (cloud.colwise() - Vector3f(0.1f, 0.2f, 0.3f)).colwise().squaredNorm().minCoeff(&at);
  return at;
}

static double sparse_assembly() {
  sparse.setFromTriplets(entries.begin(), entries.end());
  return sparse.nonZeros();
}

static double sparse_transposition() {
  flipped = sparse.transpose();
  return flipped.valuePtr()[9];
}

static double sparse_vector() {
  wide_out.noalias() = sparse * wide;
  return wide_out(3);
}

static double sparse_sum() {
  static SparseMatrix<double> sum;
  sum = sparse + 2 * flipped;
  return sum.valuePtr()[9];
}

// The volatile keeps each task a function of its own, and every repeat a real call.
static void phase(const char *label, int repeats, double (*volatile task)()) {
  for (int i = 0; i < repeats; i++)
    checksum_double(task());
  print_checksum(label);
}

template <class Dense> static void randomise(Dense &values) {
  for (Index i = 0; i < values.size(); i++)
    values.data()[i] = random_unit() - 0.5;
}

int main() {
  randomise(a);
  randomise(b);
  randomise(x);
  randomise(wide);
  randomise(cloud);
  for (auto &transform : transforms)
    randomise(transform);
  definite = a + a.transpose();
  definite.diagonal().setConstant(N);
  a32 = a.cast<float>();
  b32 = b.cast<float>();
  complex32.real() = a32;
  complex32.imag() = b32;
  levels = (a.array() * 200).cast<int>();
  for (int i = 0; i < 8 * ROWS; i++) {
    int row = random_below(ROWS);
    entries.emplace_back(row, i % ROWS, random_unit());
  }
  phase("product", 110, product);
  phase("float product", 230, float_product);
  phase("matrix vector", 16000, matrix_vector);
  phase("transposed vector", 11000, transposed_vector);
  phase("symmetric vector", 7800, symmetric_vector);
  phase("substitution", 12000, substitution);
  phase("rank update", 10000, rank_update);
  phase("ldlt", 580, ldlt);
  phase("rotations", 2600, rotations);
  phase("stencil", 8400, stencil);
  phase("selection", 3800, selection);
  phase("row norms", 4900, row_norms);
  phase("centring", 4200, centring);
  phase("largest", 5900, largest);
  phase("transposition", 8400, transposition);
  phase("clamping", 7200, clamping);
  phase("complex sum", 2000, complex_sum);
  phase("small products", 670, small_products);
  phase("small inverses", 490, small_inverses);
  phase("quaternions", 990, quaternions);
  phase("normals", 9700, normals);
  phase("nearest point", 15000, nearest_point);
  phase("sparse assembly", 180, sparse_assembly);
  phase("sparse transposition", 500, sparse_transposition);
  phase("sparse vector", 1200, sparse_vector);
  phase("sparse sum", 39, sparse_sum);
}
