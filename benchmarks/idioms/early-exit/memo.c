// A memoised recursive function that usually finds its result in the cache.
#include "../common.h"

uint64_t cache[4096];

uint64_t count_partitions(unsigned n) {
  if (cache[n])
    return cache[n];
  uint64_t total = n == 0;
  for (unsigned k = 1, pentagonal = 1; pentagonal <= n; pentagonal += 3 * k + 1, k++) {
    uint64_t term = count_partitions(n - pentagonal);
    if (pentagonal + k <= n)
      term += count_partitions(n - pentagonal - k);
    total += k % 2 ? term : -term;
  }
  return cache[n] = total;
}

KERNEL uint64_t sum_partitions(const unsigned *query, const unsigned *end) {
  uint64_t sum = 0;
  for (; query != end; query++)
#ifdef BY_HAND
    sum += cache[*query] ? cache[*query] : count_partitions(*query);
#else
    sum += count_partitions(*query);
#endif
  return sum;
}

int main(void) {
  static unsigned queries[2000];
  FILL(queries, get_random_below(1000));
  REPEAT(7800) add_checksum(sum_partitions(queries, queries + LENGTH(queries)));
  print_checksum();
}
