// A workload for scale.c. docs/example.md follows both files through abc.
#include <stdio.h>

enum { VALUE_COUNT = 4096, REPEAT_COUNT = 100000 };

void scale(float *values, int count, float factor);

static float values[VALUE_COUNT];

int main(void) {
  for (int i = 0; i < VALUE_COUNT; i++)
    values[i] = i;
  for (int i = 0; i < REPEAT_COUNT; i++)
    scale(values, VALUE_COUNT, i % 2 ? 1.25f : 0.8f);
  printf("%a\n", values[VALUE_COUNT - 1]);
}
