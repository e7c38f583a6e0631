// Takes bumpy tori through each stage of preparing a mesh for rendering.
#include "common/inputs.h"
#include "meshoptimizer.h"
#include <math.h>

enum { SIDE = 80, VERTICES = SIDE * SIDE, INDICES = 6 * VERTICES, STRIDE = 3 * sizeof(float) };
static float points[3 * VERTICES], moved[3 * VERTICES];
static unsigned mesh[INDICES], out[2 * INDICES], strip[2 * INDICES];
static unsigned char bytes[8 * INDICES];
static meshopt_Meshlet meshlets[VERTICES];

static unsigned vertex(int u, int v) { return u % SIDE * SIDE + v % SIDE; }
static void keep(size_t count) { checksum_bytes(out, count * sizeof *out); }

static void make_torus() {
  unsigned *next = mesh;
  for (int u = 0; u < SIDE; u++)
    for (int v = 0; v < SIDE; v++) {
      float *point = points + 3 * vertex(u, v), step = 6.2831853f / SIDE;
      float radius = 1 + 0.03f * random_unit(), reach = 3 + radius * cosf(v * step);
      point[0] = reach * cosf(u * step);
      point[1] = reach * sinf(u * step);
      point[2] = radius * sinf(v * step);
      for (int corner = 0; corner < 6; corner++)
        *next++ = vertex(u + (0x1a >> corner & 1), v + (0x34 >> corner & 1));
    }
}

static void reorder() {
  keep(meshopt_generateVertexRemap(out, mesh, INDICES, points, VERTICES, STRIDE));
  meshopt_generateAdjacencyIndexBuffer(out, mesh, INDICES, points, VERTICES, STRIDE);
  keep(2 * INDICES);
  meshopt_spatialSortTriangles(out, mesh, INDICES, points, VERTICES, STRIDE);
  meshopt_optimizeVertexCacheFifo(mesh, out, INDICES, VERTICES, 16);
  meshopt_optimizeVertexCache(out, mesh, INDICES, VERTICES);
  meshopt_optimizeOverdraw(mesh, out, INDICES, points, VERTICES, STRIDE, 1.05f);
  meshopt_optimizeVertexFetch(points, mesh, INDICES, points, VERTICES, STRIDE);
  checksum_double(meshopt_analyzeOverdraw(mesh, INDICES, points, VERTICES, STRIDE).overdraw);
}

static void reduce() {
  keep(meshopt_simplify(out, mesh, INDICES, points, VERTICES, STRIDE, INDICES / 3, 0.1f, 0, NULL));
  keep(meshopt_simplifySloppy(out, mesh, INDICES, points, VERTICES, STRIDE, INDICES / 5, 1, NULL));
  keep(meshopt_simplifyPoints(out, points, VERTICES, STRIDE, VERTICES / 4));
  size_t count = meshopt_buildMeshlets(meshlets, out, bytes, mesh, INDICES, points, VERTICES,
                                       STRIDE, 64, 124, 0.5f);
  for (const meshopt_Meshlet *at = meshlets; at < meshlets + count; at++)
    checksum_double(meshopt_computeMeshletBounds(out + at->vertex_offset,
                                                 bytes + at->triangle_offset, at->triangle_count,
                                                 points, VERTICES, STRIDE)
                        .radius);
}

static void pack() {
  keep(meshopt_unstripify(out, strip, meshopt_stripify(strip, mesh, INDICES, VERTICES, ~0u), ~0u));
  size_t size = meshopt_encodeIndexBuffer(bytes, sizeof bytes, mesh, INDICES);
  checksum_u64(meshopt_decodeIndexBuffer(out, INDICES, sizeof *out, bytes, size));
  keep(INDICES);
  size = meshopt_encodeVertexBuffer(bytes, sizeof bytes, points, VERTICES, STRIDE);
  checksum_u64(meshopt_decodeVertexBuffer(moved, VERTICES, STRIDE, bytes, size));
  checksum_bytes(moved, sizeof moved);
  checksum_double(meshopt_analyzeVertexCache(mesh, INDICES, VERTICES, 16, 32, 32).acmr);
  checksum_double(meshopt_analyzeVertexFetch(mesh, INDICES, VERTICES, STRIDE).overfetch);
}

int main() {
  for (int round = 0; round < 20; round++) {
    make_torus();
    reorder();
    reduce();
    for (int i = 0; i < 4; i++)
      pack();
    print_checksum("mesh");
  }
}
