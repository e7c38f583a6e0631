// The longest increasing subsequence, by binary search in the least tail of each length.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

std::size_t longest_increasing(const std::vector<int> &values) {
  std::vector<int> tails;
  for (int value : values) {
    auto position = std::lower_bound(tails.begin(), tails.end(), value);
    if (position == tails.end())
      tails.push_back(value);
    else
      *position = value;
  }
  return tails.size();
}

int main(int argc, char **argv) {
  std::vector<int> values(argc > 1 ? std::atoi(argv[1]) : 1000);
  std::generate(values.begin(), values.end(), std::rand);
  std::printf("%zu\n", longest_increasing(values));
}
