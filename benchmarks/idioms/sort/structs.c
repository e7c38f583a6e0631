// Sorts a graph's edges by two keys, with ties, through a comparator with early returns.
#include "merge_sort.h"

struct edge {
  double weight;
  int source, target;
};

int compare_edges(const void *a, const void *b) {
  const struct edge *x = a, *y = b;
  if (x->weight < y->weight)
    return -1;
  if (x->weight > y->weight)
    return 1;
  return x->source - y->source;
}

#ifdef BY_HAND
DEFINE_SORT(struct edge, compare_edges)
#endif

KERNEL void sort_edges(struct edge *edges, size_t count) {
  if (count < 2)
    return;
#ifdef BY_HAND
  sort_by_hand(edges, count);
#else
  qsort(edges, count, sizeof *edges, compare_edges);
#endif
}

int main(void) {
  static struct edge edges[3000];
  REPEAT(210) {
    FILL(edges, ((struct edge){get_random_below(2000), i % 7, i}));
    sort_edges(edges, LENGTH(edges));
    add_checksum(edges[1000].target);
  }
  add_checksum_bytes(edges, sizeof edges);
  print_checksum();
}
