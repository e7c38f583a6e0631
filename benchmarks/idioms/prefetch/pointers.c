// Updates objects through an array of pointers, with a branch on each object's state.
#include "../common.h"

struct object {
  uint64_t state, total, payload[6];
};

KERNEL uint64_t update_objects(struct object **p, struct object **end) {
  uint64_t hash = 0;
  while (p < end) {
#ifdef BY_HAND
    if (end - p > 16)
      __builtin_prefetch(p[16]);
#endif
    struct object *object = *p++;
    if (object->state & 1)
      object->total += object->state;
    else
      hash = hash * 31 + object->total;
    object->state = object->state * 6364136223846793005u >> 7;
  }
  return hash;
}

int main(void) {
  static struct object objects[1 << 19], *list[1 << 19];
  FILL(objects, (struct object){get_random()});
  FILL(list, objects + get_random_below(LENGTH(objects)));
  REPEAT(8) add_checksum(update_objects(list, list + LENGTH(list)));
  print_checksum();
}
