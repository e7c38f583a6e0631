// Labels shuffled circulant graphs canonically, and measures their properties.
#include "common/inputs.h"
#include "nautinv.h"

// This header relies on the types of the one above.
#include "gutils.h"

enum { NODES = 72, WORDS = SETWORDSNEEDED(NODES) };
static graph g[NODES * WORDS], canonical[NODES * WORDS];

static void make_graph(int n, int steps) {
  int name[NODES] = {0};
  for (int i = 1; i < n; i++) {
    int other = random_below(i + 1);
    name[i] = name[other];
    name[other] = i;
  }
  EMPTYGRAPH(g, WORDS, n);
  while (steps--) {
    int step = 1 + random_below(n / 2);
    for (int i = 0; i < n; i++) {
      ADDONEEDGE(g, name[i], name[(i + step) % n], WORDS);
    }
  }
}

// `invariant` helps to split the cells at the root of the search.
static void label(int n, __typeof__(twopaths) *invariant, int argument) {
  DEFAULTOPTIONS_GRAPH(options);
  statsblk stats;
  int labels[NODES], partition[NODES], orbits[NODES];
  options.getcanon = TRUE;
  options.schreier = !invariant;
  options.invarproc = invariant;
  options.invararg = argument;
  densenauty(g, labels, partition, orbits, &options, &stats, WORDS, n, canonical);
  checksum_bytes(canonical, n * WORDS * sizeof(graph));
  checksum_double(stats.grpsize1);
}

int main(void) {
  for (int round = 0; round < 480; round++) {
    int n = 65 + round % 8, radius, diameter;
    make_graph(n, 3 + round % 6);
    label(n, NULL, 0);
    label(n, twopaths, 0);
    label(n, distances, 0);
    label(n, cliques, 4);
    label(n, adjacencies, 0);
    if (round % 4 == 0) {
      label(n, adjtriang, 0);
      label(n, celltrips, 0);
      label(n, triples, 0);
      label(n, indsets, 3);
    }
    diamstats(g, WORDS, n, &radius, &diameter);
    checksum_u64(radius + 100 * diameter);
    checksum_u64(girth(g, WORDS, n));
    checksum_u64(isbiconnected(g, WORDS, n));
    checksum_u64(isbipartite(g, WORDS, n));
  }
  print_checksum("graphs");
  return 0;
}
