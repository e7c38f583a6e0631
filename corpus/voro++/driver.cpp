// Volumes, areas and neighbours of the Voronoi cells of random particles.
#include "common/inputs.h"
#include "voro++.hh"

template <class Container> static void measure(const char *label, Container &box) {
  voro::c_loop_all loop(box);
  voro::voronoicell_neighbor cell;
  std::vector<int> neighbours;
  if (loop.start())
    do
      if (box.compute_cell(cell, loop)) {
        checksum_double(cell.volume());
        checksum_double(cell.surface_area());
        cell.neighbors(neighbours);
        checksum_bytes(neighbours.data(), neighbours.size() * sizeof(int));
      }
    while (loop.inc());
  print_checksum(label);
}

int main() {
  const int particles = 11500, blocks = 13;
  voro::container points(0, 1, 0, 1, 0, 1, blocks, blocks, blocks, true, true, true, 8);
  voro::container_poly spheres(0, 1, 0, 1, 0, 1, blocks, blocks, blocks, true, true, true, 8);
  for (int i = 0; i < particles; i++) {
    double x = random_unit(), y = random_unit(), z = random_unit();
    points.put(i, x, y, z);
    spheres.put(i, x, y, z, 0.01 + 0.01 * random_unit());
  }
  checksum_double(points.sum_cell_volumes());
  measure("points", points);
  measure("spheres", spheres);
}
