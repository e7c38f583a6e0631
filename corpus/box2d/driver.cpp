// Steps a Box2D world in which shapes fall on a pyramid and on a bridge.
#include "box2d/box2d.h"
#include "common/inputs.h"

static b2Body *add(b2World &world, const b2Shape &shape, float x, float y) {
  b2BodyDef definition;
  definition.type = b2_dynamicBody;
  definition.position.Set(x, y);
  b2Body *body = world.CreateBody(&definition);
  body->CreateFixture(&shape, 1);
  return body;
}

int main() {
  b2World world(b2Vec2(0, -10));
  b2BodyDef fixed;
  b2Body *ground = world.CreateBody(&fixed);
  b2EdgeShape floor;
  floor.SetTwoSided(b2Vec2(-200, 0), b2Vec2(200, 0));
  ground->CreateFixture(&floor, 0);

  b2PolygonShape box, plank;
  b2CircleShape ball;
  box.SetAsBox(0.5f, 0.5f);
  plank.SetAsBox(0.5f, 0.125f);
  ball.m_radius = 0.4f;
  for (int row = 0; row < 20; row++)
    for (int column = row; column < 20; column++)
      add(world, box, -25 + 1.125f * column - 0.5625f * row, 0.55f + 1.05f * row);

  b2Body *previous = ground;
  for (int i = 0; i <= 30; i++) {
    b2Body *next = i < 30 ? add(world, plank, 5.5f + i, 8) : ground;
    b2RevoluteJointDef hinge;
    hinge.Initialize(previous, next, b2Vec2(5.0f + i, 8));
    world.CreateJoint(&hinge);
    previous = next;
  }

  for (int step = 0; step < 900; step++) {
    if (step % 4 == 0) {
      float x = -25 + 55 * random_unit();
      if (step % 8)
        add(world, ball, x, 26);
      else
        add(world, box, x, 26);
    }
    world.Step(1.0f / 60, 8, 3);
  }
  for (b2Body *body = world.GetBodyList(); body; body = body->GetNext()) {
    checksum_double(body->GetPosition().x);
    checksum_double(body->GetPosition().y);
    checksum_double(body->GetAngle());
  }
  print_checksum("bodies");
}
