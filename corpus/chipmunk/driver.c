// Piles, chains, queries and outlines with Chipmunk, in phases.
#include "chipmunk/chipmunk.h"
#include "chipmunk/cpMarch.h"
#include "common/inputs.h"

// True `repeats` times, after which it prints the checksum.
static int phase(const char *label, int repeats) {
  static int done;
  if (done++ < repeats)
    return 1;
  done = 0;
  print_checksum(label);
  return 0;
}

static cpVect random_point(void) {
  double x = 40 * random_unit();
  return cpv(x, 20 * random_unit());
}

static void add_position(cpBody *body, void *unused) {
  checksum_double(cpBodyGetPosition(body).x + cpBodyGetPosition(body).y);
}

static void step(const char *label, int repeats, cpSpace *space) {
  for (int i = 0; i < repeats; i++)
    cpSpaceStep(space, 1.0 / 60);
  cpSpaceEachBody(space, add_position, NULL);
  print_checksum(label);
}

static cpBody *add_body(cpSpace *space, cpVect position) {
  cpBody *body = cpSpaceAddBody(space, cpBodyNew(1, 0.5));
  cpBodySetPosition(body, position);
  return body;
}

static cpSpace *pile(int hashed) {
  cpSpace *space = cpSpaceNew();
  cpVect corners[] = {{-1, 60}, {-1, -1}, {41, -1}, {41, 60}};
  cpSpaceSetGravity(space, cpv(0, -30));
  cpSpaceSetIterations(space, 4);
  if (hashed)
    cpSpaceUseSpatialHash(space, 2, 2000);
  for (int i = 0; i < 3; i++)
    cpSpaceAddShape(
        space, cpSegmentShapeNew(cpSpaceGetStaticBody(space), corners[i], corners[i + 1], 0.5));
  for (int i = 0; i < 300; i++) {
    cpBody *body = add_body(space, cpv(i % 20 * 2 + 0.5 * random_unit(), 1 + i / 20 * 2));
    cpShape *shape = i % 3 == 0   ? cpCircleShapeNew(body, 0.7, cpvzero)
                     : i % 3 == 1 ? cpBoxShapeNew(body, 1.2, 1, 0.05)
                                  : cpSegmentShapeNew(body, cpv(-0.4, 0), cpv(0.4, 0), 0.4);
    cpShapeSetFriction(cpSpaceAddShape(space, shape), 0.6);
  }
  return space;
}

static cpConstraint *joint(int kind, cpBody *a, cpBody *b) {
  cpVect right = {0.3, 0}, left = {-0.3, 0};
  switch (kind) {
  case 0:
    return cpPinJointNew(a, b, right, left);
  case 1:
    return cpSlideJointNew(a, b, right, left, 0.39, 0.4);
  case 2:
    return cpPivotJointNew2(a, b, cpv(0.5, 0), cpv(-0.5, 0));
  case 3:
    return cpGrooveJointNew(a, b, right, cpv(0.8, 0), left);
  case 4:
    return cpDampedSpringNew(a, b, right, left, 0.4, 200, 2);
  case 5:
    return cpDampedRotarySpringNew(a, b, 0, 20, 1);
  case 6:
    return cpRotaryLimitJointNew(a, b, -0.01, 0.01);
  case 7:
    return cpRatchetJointNew(a, b, 0, 0.2);
  case 8:
    return cpGearJointNew(a, b, 0, 1);
  default:
    return cpSimpleMotorNew(a, b, 0.1);
  }
}

// Each link has one joint that holds its position and one that holds its angle.
static cpSpace *chains(void) {
  cpSpace *space = cpSpaceNew();
  cpSpaceSetGravity(space, cpv(0, -10));
  for (int chain = 0; chain < 25; chain++) {
    cpBody *previous = cpSpaceGetStaticBody(space);
    for (int link = 1; link <= 8; link++) {
      cpBody *body = add_body(space, cpv(link, 0));
      cpSpaceAddConstraint(space, joint(chain % 5, previous, body));
      cpSpaceAddConstraint(space, joint(5 + chain / 5, previous, body));
      previous = body;
    }
  }
  return space;
}

static void query(cpSpace *space) {
  cpPointQueryInfo nearest;
  cpSegmentQueryInfo hit;
  cpVect from = random_point(), to = random_point();
  cpSpacePointQueryNearest(space, from, 3, CP_SHAPE_FILTER_ALL, &nearest);
  cpSpaceSegmentQueryFirst(space, from, to, 0, CP_SHAPE_FILTER_ALL, &hit);
  checksum_double(nearest.distance + hit.alpha);
}

static cpFloat density(cpVect at, void *unused) {
  return at.x * at.y * (at.x * at.x - at.y * at.y);
}

static void add_segment(cpVect from, cpVect to, void *unused) { checksum_double(from.x + to.y); }

int main(void) {
  static cpVect cloud[500], hull[500];
  cpSpace *tree = pile(0), *hash = pile(1);
  step("tree", 590, tree);
  step("hash", 490, hash);
  step("chains", 2300, chains());
  while (phase("tree queries", 24000))
    query(tree);
  while (phase("hash queries", 21000))
    query(hash);
  for (int i = 0; i < 500; i++)
    cloud[i] = random_point();
  while (phase("hull", 12000))
    checksum_u64(cpConvexHull(500, cloud, hull, NULL, 0));
  while (phase("outline", 570))
    cpMarchSoft(cpBBNew(-3, -3, 3, 3), 100, 100, 0.5, add_segment, NULL, density, NULL);
  return 0;
}
