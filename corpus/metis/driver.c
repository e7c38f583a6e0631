// Partitions and orders a weighted three-dimensional grid.
#include "common/inputs.h"
#include "metis.h"

enum { SIDE = 18, NODES = SIDE * SIDE * SIDE };
static idx_t start[NODES + 1], edges[6 * NODES], weights[2 * NODES], result[NODES], inverse[NODES];

int main(void) {
  idx_t nodes = NODES, count = 0, cut, options[METIS_NOPTIONS];
  for (int node = 0; node < NODES; node++) {
    for (int step = 1; step < NODES; step *= SIDE) {
      if (node / step % SIDE > 0)
        edges[count++] = node - step;
      if (node / step % SIDE < SIDE - 1)
        edges[count++] = node + step;
    }
    start[node + 1] = count;
    weights[2 * node] = 1 + random_below(5);
    weights[2 * node + 1] = 1 + random_below(3);
  }
  for (int round = 0; round < 24; round++) {
    idx_t constraints = 1 + round % 2, parts = 6 + round % 7;
    int status;
    METIS_SetDefaultOptions(options);
    options[METIS_OPTION_SEED] = round;
    options[METIS_OPTION_CTYPE] = round / 3 % 2 ? METIS_CTYPE_RM : METIS_CTYPE_SHEM;
    if (round % 3 == 0) {
      status = METIS_PartGraphRecursive(&nodes, &constraints, start, edges, weights, NULL, NULL,
                                        &parts, NULL, NULL, options, &cut, result);
    } else if (round % 3 == 1) {
      options[METIS_OPTION_OBJTYPE] = round < 12 ? METIS_OBJTYPE_CUT : METIS_OBJTYPE_VOL;
      options[METIS_OPTION_CONTIG] = round / 6 % 2;
      status = METIS_PartGraphKway(&nodes, &constraints, start, edges, weights, NULL, NULL, &parts,
                                   NULL, NULL, options, &cut, result);
    } else {
      options[METIS_OPTION_RTYPE] = round < 12 ? METIS_RTYPE_SEP1SIDED : METIS_RTYPE_SEP2SIDED;
      status = METIS_NodeND(&nodes, start, edges, NULL, options, result, inverse);
    }
    if (status != METIS_OK)
      return 1;
    checksum_bytes(result, sizeof result);
  }
  print_checksum("parts");
  return 0;
}
