// Sorts short lists of symbols by a global table of frequencies, with a lambda as the comparator.
#include "merge_sort.h"
#include <numeric>

int frequencies[256];

static const auto compare_symbols = [](const void *a, const void *b) {
  return frequencies[*static_cast<const uint16_t *>(b)] -
         frequencies[*static_cast<const uint16_t *>(a)];
};

#ifdef BY_HAND
DEFINE_SORT(uint16_t, compare_symbols)
#endif

KERNEL void rank_symbols(uint16_t *symbols, size_t count) {
  std::iota(symbols, symbols + count, 0);
#ifdef BY_HAND
  sort_by_hand(symbols, count);
#else
  qsort(symbols, count, sizeof *symbols, compare_symbols);
#endif
}

int main() {
  uint16_t symbols[256];
  REPEAT(2700) {
    FILL(frequencies, get_random_below(500));
    rank_symbols(symbols, 256);
    add_checksum(symbols[100]);
  }
  add_checksum_bytes(symbols, sizeof symbols);
  print_checksum();
}
