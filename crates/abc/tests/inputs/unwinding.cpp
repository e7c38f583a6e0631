// Loop nests among OpenMP regions, destructors, exceptions and long jumps.
#include <csetjmp>
#include <cstdio>

enum { N = 96 };
static float grid[N][N];
static std::jmp_buf start;

struct Noisy {
  int name;
  ~Noisy() { std::printf("gone %d %a\n", name, grid[name][7]); }
};

__attribute__((noinline)) static void leave(int how) {
  if (how == 1)
    throw how;
  if (how == 2)
    std::longjmp(start, 1);
}

static void sweep(int n) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      grid[j][i] += float(i ^ 5) / 8;
}

__attribute__((noinline)) static void guarded(int n, int how) {
  Noisy noisy{how};
  sweep(n);
  leave(how);
  sweep(n);
}

int main(int count, char **) {
  int n = N + 1 - count;
  long sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(3)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      sum += grid[j][i] = i * j;
  for (int how = 0; how < 2; how++)
    try {
      guarded(n, how);
    } catch (int thrown) {
      std::printf("caught %d\n", thrown);
    }
  if (!setjmp(start)) {
    sweep(n);
    leave(2);
  }
  std::printf("%ld %a\n", sum, grid[9][4]);
}
