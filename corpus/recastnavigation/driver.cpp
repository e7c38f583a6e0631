// Builds navigation meshes for hills with pillars, from watershed and monotone regions.
#include "Recast.h"
#include "common/inputs.h"
#include <math.h>
#include <stdlib.h>

enum {
  SIDE = 48,
  VERTICES = SIDE * SIDE,
  TRIANGLES = 2 * (SIDE - 1) * (SIDE - 1),
  CELLS = 4 * SIDE
};
static float points[3 * VERTICES];
static int triangles[3 * TRIANGLES];

static void require(bool done) {
  if (!done)
    exit(1);
}

static void make_terrain() {
  int *next = triangles;
  for (int at = 0; at < VERTICES; at++) {
    int x = at % SIDE, z = at / SIDE;
    points[3 * at] = x;
    points[3 * at + 1] = sinf(0.3f * x) * cosf(0.23f * z) + (random_below(60) ? 0 : 4);
    points[3 * at + 2] = z;
    const int corners[] = {0, SIDE, 1, 1, SIDE, SIDE + 1};
    if (x < SIDE - 1 && z < SIDE - 1)
      for (int corner : corners)
        *next++ = at + corner;
  }
}

static void voxelize(rcContext *context, rcCompactHeightfield &compact) {
  float low[3], high[3];
  unsigned char areas[TRIANGLES] = {};
  rcHeightfield field;
  rcCalcBounds(points, VERTICES, low, high);
  require(rcCreateHeightfield(context, field, CELLS, CELLS, low, high, 0.25f, 0.1f));
  rcMarkWalkableTriangles(context, 45, points, VERTICES, triangles, TRIANGLES, areas);
  require(rcRasterizeTriangles(context, points, VERTICES, triangles, areas, TRIANGLES, field, 4));
  rcFilterLowHangingWalkableObstacles(context, 4, field);
  rcFilterLedgeSpans(context, 20, 4, field);
  rcFilterWalkableLowHeightSpans(context, 20, field);
  require(rcBuildCompactHeightfield(context, 20, 4, field, compact));
  require(rcErodeWalkableArea(context, 2, compact));
  require(rcMedianFilterWalkableArea(context, compact));
}

int main() {
  rcContext context(false);
  for (int round = 0; round < 45; round++) {
    rcCompactHeightfield compact;
    rcContourSet contours;
    rcPolyMesh mesh;
    rcPolyMeshDetail *detail = rcAllocPolyMeshDetail();
    make_terrain();
    voxelize(&context, compact);
    require(rcBuildDistanceField(&context, compact));
    if (round % 3 == 0)
      require(rcBuildRegionsMonotone(&context, compact, 0, 8, 20));
    else
      require(rcBuildRegions(&context, compact, 0, 8, 20));
    require(rcBuildContours(&context, compact, 1.3f, 12, contours));
    require(rcBuildPolyMesh(&context, contours, 6, mesh));
    require(rcBuildPolyMeshDetail(&context, mesh, compact, 1.5f, 0.1f, *detail));
    checksum_bytes(detail->verts, 3 * detail->nverts * sizeof(float));
    checksum_bytes(detail->tris, 4 * detail->ntris);
    rcFreePolyMeshDetail(detail);
    print_checksum("mesh");
  }
}
