// Measures the stack bytes that each level of a recursion uses. It prints a checksum, and the
// kernels that use much more than in the baseline build.
enum { DEPTH = 64, SIZE = 19 };

typedef void Kernel(int, int, void *, void *, void *);
Kernel kernel0, kernel1, kernel2, kernel3, kernel4, kernel5, kernel6, kernel7;
Kernel *volatile kernels[] = {kernel0, kernel1, kernel2, kernel3,
                              kernel4, kernel5, kernel6, kernel7};
static uintptr_t lowest_address;
// Every element type reads these bytes as a small number.
static unsigned char arrays[3][8 * 64 * 64];

void record_stack_depth(void) { lowest_address = (uintptr_t)__builtin_frame_address(0); }

void call_kernel(int index, int depth, int n, void *a, void *b, void *c) {
  kernels[index](depth, n, a, b, c);
}

static uintptr_t run_kernel(int index, int depth) {
  for (size_t offset = 0; offset < sizeof arrays; offset++)
    ((unsigned char *)arrays)[offset] = offset % 4 == 3 ? 0x3c : offset % 251;
  kernels[index](depth, SIZE, arrays[0], arrays[1], arrays[2]);
  return lowest_address;
}

int main(void) {
  uint64_t level_bytes[KERNEL_COUNT], baseline[KERNEL_COUNT];
  for (int index = 0; index < KERNEL_COUNT; index++) {
    uintptr_t shallow_address = run_kernel(index, DEPTH);
    level_bytes[index] = (shallow_address - run_kernel(index, 2 * DEPTH)) / DEPTH;
    uint64_t checksum = 0;
    for (size_t offset = 0; offset < sizeof arrays[2]; offset++)
      checksum = checksum * 31 + arrays[2][offset];
    printf("kernel %d: %lx\n", index, checksum);
  }
  load_baseline(level_bytes, baseline, KERNEL_COUNT);
  for (int index = 0; index < KERNEL_COUNT; index++)
    if (level_bytes[index] > baseline[index] * 3 / 2 + 48)
      printf("kernel %d: %lu bytes a level, not %lu\n", index, level_bytes[index], baseline[index]);
}
