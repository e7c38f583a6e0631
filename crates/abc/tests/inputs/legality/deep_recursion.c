// `jam` gives `descend` a far larger frame. Prints its results, the stack bytes of one level near
// the top of the stack, and the mean over a deep recursion.
#include <stdio.h>

enum { SIZE = 24, DEPTH = 30000 };
float matrix[SIZE * SIZE], vector[SIZE], results[SIZE];
char *addresses[DEPTH + 1];
void (*volatile next_level)(int, int);

void descend(int level, int size) {
  char local;
  addresses[level] = &local;
  for (int row = 0; row < size; row++) {
    float sum = 0;
    for (int column = 0; column < size; column++)
      sum += matrix[column * size + row] * vector[column];
    results[row] += sum;
  }
  if (level < DEPTH)
    next_level(level + 1, size);
  vector[level % size] += 1;
}

int main(void) {
  for (int i = 0; i < SIZE * SIZE; i++)
    matrix[i] = vector[i % SIZE] = 1.0f / (i + 1);
  next_level = descend;
  next_level(0, SIZE);
  printf("%a %td %td\n", results[5], addresses[1] - addresses[2],
         (addresses[0] - addresses[DEPTH]) / DEPTH);
}
