// A schedule from Polly is reverted if it has more strided accesses than the source.
//
// RUN: clang recipe=nest=interchange prefix=REVERTED -DAT=[y][x] -emit-llvm -fno-discard-value-names
// RUN: clang recipe=nest=interchange prefix=KEPT -DAT=[x][y] -emit-llvm -fno-discard-value-names

// REVERTED: define {{.*}}@step(
// REVERTED-NOT: polly.indvar
// KEPT: polly.indvar
void step(float next[][256], float now[][256]) {
  for (int t = 0; t < 99; t++) {
    for (int y = 1; y < 255; y++)
      for (int x = 1; x < 255; x++)
        next AT = (now AT + (now + 1) AT + (now - 1) AT) / 3;
    for (int y = 1; y < 255; y++)
      next[y][0] = now[y][1] + now[y - 1][0];
    for (int y = 0; y < 256; y++)
      for (int x = 0; x < 256; x++)
        now AT = next AT / 2;
  }
}
