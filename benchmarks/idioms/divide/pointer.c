// Formats 64-bit numbers in any base: a chain of quotients in a do-while loop.
#include "../common.h"

KERNEL char *format_numbers(char *out, const uint64_t *number, const uint64_t *end, unsigned base) {
  if (base < 2 || base > 36)
    return NULL;
#ifdef BY_HAND
  int shift = 31 - __builtin_clz(base - 1);
  uint64_t multiplier = ((__uint128_t)((2ul << shift) - base) << 64) / base + 1;
#endif
  for (; number != end; number++) {
    uint64_t value = *number;
    do {
#ifdef BY_HAND
      uint64_t high = (__uint128_t)value * multiplier >> 64;
      uint64_t quotient = (((value - high) >> 1) + high) >> shift;
      *out++ = "0123456789abcdefghijklmnopqrstuvwxyz"[value - quotient * base];
      value = quotient;
#else
      *out++ = "0123456789abcdefghijklmnopqrstuvwxyz"[value % base];
      value /= base;
#endif
    } while (value);
    *out++ = ' ';
  }
  return out;
}

int main(void) {
  static uint64_t numbers[500];
  static char text[500 * 65];
  FILL(numbers, (uint64_t)get_random() * get_random());
  REPEAT(2800)
  add_checksum(format_numbers(text, numbers, numbers + 500, 3 + repetition % 30) - text);
  add_checksum_bytes(text, sizeof text);
  print_checksum();
}
