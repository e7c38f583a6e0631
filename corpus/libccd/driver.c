// Tests random pairs of boxes, spheres and cylinders for overlap, and measures its depth.
#include "ccd/ccd.h"
#include "common/inputs.h"
#include "testsuites/support.h"

enum { SHAPES = 600 };
static union {
  ccd_obj_t any;
  ccd_box_t box;
  ccd_sphere_t sphere;
  ccd_cyl_t cylinder;
} shapes[SHAPES];

static double extent(void) { return 0.4 + random_unit(); }
static const void *pick(void) { return &shapes[random_below(SHAPES)]; }

int main(void) {
  for (int i = 0; i < SHAPES; i++) {
    if (i % 5 == 0)
      shapes[i].sphere = (ccd_sphere_t){CCD_OBJ_SPHERE, .radius = extent() / 2};
    else if (i % 5 == 1)
      shapes[i].cylinder = (ccd_cyl_t){CCD_OBJ_CYL, .radius = extent() / 2, .height = 1};
    else
      shapes[i].box = (ccd_box_t){CCD_OBJ_BOX, .x = extent(), .y = 0.8, .z = 1.2};
    ccd_vec3_t axis;
    for (int k = 0; k < 3; k++) {
      shapes[i].any.pos.v[k] = 1.6 * random_unit();
      axis.v[k] = extent();
    }
    ccdQuatSetAngleAxis(&shapes[i].any.quat, 6 * random_unit(), &axis);
  }
  ccd_t ccd;
  CCD_INIT(&ccd);
  ccd.support1 = ccd.support2 = ccdSupport;
  ccd.center1 = ccd.center2 = ccdObjCenter;
  ccd.max_iterations = 50;
  ccd.epa_tolerance = 0.001;
  for (int i = 0; i < 150000; i++) {
    const void *a = pick(), *b = pick();
    ccd_real_t depth;
    ccd_vec3_t direction, position;
    if (a == b)
      continue;
    checksum_u64(ccdGJKIntersect(a, b, &ccd));
    checksum_u64(ccdMPRIntersect(a, b, &ccd));
    if (i % 2 == 0 && !ccdMPRPenetration(a, b, &ccd, &depth, &direction, &position))
      checksum_double(depth + position.v[0]);
    if (i % 8 == 0 && !ccdGJKPenetration(a, b, &ccd, &depth, &direction, &position))
      checksum_double(depth);
  }
  print_checksum("contacts");
  return 0;
}
