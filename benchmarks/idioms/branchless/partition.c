// Lomuto's partition of doubles, with pointers.
#include "../common.h"

KERNEL double *partition_values(double *first, double *last, double pivot) {
  double *boundary = first;
#ifdef BY_HAND
  // The compiler would turn stores to a dead local back into a branch.
  double storage, *scratch = &storage;
  __asm__("" : "+r"(scratch));
#endif
  for (double *p = first; p != last; p++) {
#ifdef BY_HAND
    // An element that stays is swapped within `scratch`, so the array gets no extra store.
    double value = *p, displaced = *boundary;
    int is_less = value < pivot;
    *(__builtin_unpredictable(is_less) ? p : scratch) = displaced;
    *(__builtin_unpredictable(is_less) ? boundary : scratch) = value;
    boundary += is_less;
#else
    if (*p < pivot) {
      double value = *p;
      *p = *boundary;
      *boundary++ = value;
    }
#endif
  }
  return boundary;
}

int main(void) {
  static double values[1 << 16], copy[1 << 16];
  FILL(values, get_random_real());
  REPEAT(190) {
    memcpy(copy, values, sizeof values);
    add_checksum(partition_values(copy, copy + LENGTH(copy), get_random_real() / 2) - copy);
  }
  add_checksum_bytes(copy, sizeof copy);
  print_checksum();
}
