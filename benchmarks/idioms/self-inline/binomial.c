// Binomial coefficients by Pascal's rule.
#include "../common.h"

#ifdef BY_HAND
long compute_binomial(int n, int k);

INLINE long expand_once(int n, int k) {
  return k == 0 || k == n ? 1 : compute_binomial(n - 1, k - 1) + compute_binomial(n - 1, k);
}

INLINE long expand_twice(int n, int k) {
  return k == 0 || k == n ? 1 : expand_once(n - 1, k - 1) + expand_once(n - 1, k);
}
#endif

// Not a KERNEL: `noinline` would forbid the transformation. The same holds for the other forms.
long compute_binomial(int n, int k) {
  if (k == 0 || k == n)
    return 1;
#ifdef BY_HAND
  return expand_twice(n - 1, k - 1) + expand_twice(n - 1, k);
#else
  return compute_binomial(n - 1, k - 1) + compute_binomial(n - 1, k);
#endif
}

int main(void) {
  REPEAT(250) add_checksum(compute_binomial(19, 8 + repetition % 4));
  print_checksum();
}
