// Implements prelude.h, and runs each test for many rounds.
#include <fenv.h>
#include <string.h>
#include <sys/mman.h>

enum { ROUND_COUNT = 40, PAGE_SIZE = 4096, SLOT_SIZE = 16 * PAGE_SIZE, SLOT_COUNT = 16 };

// Each slot lies between two unmapped pages.
static struct {
  char *slot, *start;
  size_t byte_count;
  int is_protected;
} buffers[SLOT_COUNT];
static int buffer_count;
static uint64_t random_state, checksum;

uint64_t next_random(void) {
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  uint64_t mixed = (random_state ^ random_state >> 32) * 0xd6e8feb86659fd93u;
  return mixed ^ mixed >> 32;
}

uint64_t next_extreme(void) {
  static const int boundaries[] = {0, 7, 8, 15, 16, 31, 32, 63};
  uint64_t choice = next_random(), random = next_random(), offset = choice / 8 % 3 - 1;
  switch (choice % 8) {
  case 0:
    return offset;
  case 1:
  case 2:
    return (1ull << boundaries[random % 8]) + offset;
  case 3:
    return offset - (1ull << boundaries[random % 8]);
  case 4:
    return (1ull << random % 64) + offset;
  case 5:
    return random % 21 - 10;
  default:
    return random >> choice / 8 % 64;
  }
}

size_t next_count(size_t limit) {
  uint64_t choice = next_random() % 4, random = next_random();
  size_t count = choice == 0   ? random % 5
                 : choice == 1 ? (4u << random % 6) + random / 8 % 3 - 1
                               : random;
  return count % (limit + 1);
}

void *allocate(size_t byte_count) {
  if (buffer_count == SLOT_COUNT || byte_count > SLOT_SIZE)
    __builtin_trap();
  size_t slack = SLOT_SIZE - byte_count, choice = next_random() % 4;
  size_t offset = choice == 0 ? 0 : choice == 1 ? next_random() % (slack + 1) / 16 * 16 : slack;
  buffers[buffer_count].start = buffers[buffer_count].slot + offset;
  buffers[buffer_count].byte_count = byte_count;
  return memset(buffers[buffer_count++].start, 0, byte_count);
}

void fill_bytes(void *start, size_t byte_count, const char *choices, size_t choice_count) {
  for (size_t index = 0; index < byte_count; index++)
    ((char *)start)[index] = choices ? choices[next_random() % choice_count] : (char)next_random();
}

void protect(const void *buffer) {
  for (int index = 0; index < buffer_count; index++)
    if (buffers[index].start == buffer)
      buffers[index].is_protected = !mprotect(buffers[index].slot, SLOT_SIZE, PROT_READ);
}

void record(uint64_t value) {
  checksum = (checksum ^ checksum >> 29 ^ value) * 0x9e3779b97f4a7c15u + 1;
}

void record_float(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  record(bits << 1 > 0x7ffull << 53 ? 1 : bits);
}

// Also hashes the bytes next to each buffer, which a stray write would change.
static void release_buffers(void) {
  for (; buffer_count > 0; buffer_count--) {
    typeof(buffers[0]) *buffer = &buffers[buffer_count - 1];
    if (buffer->is_protected)
      buffer->is_protected = mprotect(buffer->slot, SLOT_SIZE, PROT_READ | PROT_WRITE);
    ptrdiff_t offset = buffer->start - buffer->slot, end = offset + buffer->byte_count + 64;
    for (offset = offset < 64 ? 0 : offset - 64; offset < end && offset < SLOT_SIZE; offset++)
      record(buffer->slot[offset]);
  }
}

int main(void) {
  void (*tests[KERNEL_COUNT])(void) = {test0, test1, test2, test3, test4, test5, test6, test7};
  char *region = mmap(0, SLOT_COUNT * (SLOT_SIZE + PAGE_SIZE) + PAGE_SIZE, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int index = 0; index < SLOT_COUNT; index++) {
    buffers[index].slot = region + PAGE_SIZE + index * (SLOT_SIZE + PAGE_SIZE);
    if (mprotect(buffers[index].slot, SLOT_SIZE, PROT_READ | PROT_WRITE))
      __builtin_trap();
  }
  uint64_t raised[KERNEL_COUNT * ROUND_COUNT], baseline[KERNEL_COUNT * ROUND_COUNT];
  for (int test = 0; test < KERNEL_COUNT; test++) {
    random_state = test, checksum = 0;
    for (int round = 0; round < ROUND_COUNT; round++) {
      feclearexcept(FE_ALL_EXCEPT);
      tests[test]();
      raised[test * ROUND_COUNT + round] = fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT);
      release_buffers();
    }
    printf("test%d: %lx\n", test, checksum);
    fflush(stdout);
  }
  load_baseline(raised, baseline, KERNEL_COUNT * ROUND_COUNT);
  for (int index = 0; index < KERNEL_COUNT * ROUND_COUNT; index++)
    if (raised[index] & ~baseline[index])
      printf("test%d raises %lx\n", index / ROUND_COUNT, raised[index] & ~baseline[index]);
}
