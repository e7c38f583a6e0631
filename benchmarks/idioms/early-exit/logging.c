// A variadic logging function that returns at once below the log level.
#include "../common.h"
#include <stdarg.h>

int log_level = 1;

void write_log(int level, const char *format, ...) {
  if (level > log_level)
    return;
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
}

#ifdef BY_HAND
#define write_log(level, ...) ((level) > log_level ? (void)0 : write_log(level, __VA_ARGS__))
#endif

KERNEL long sum_balances(const int *amounts, int count) {
  long balance = 0;
  for (int i = 0; i < count; i++) {
    balance += amounts[i];
    write_log(3, "entry %d: amount %d, balance %ld\n", i, amounts[i], balance);
  }
  return balance;
}

int main(void) {
  static int amounts[2000];
  FILL(amounts, get_random());
  REPEAT(15000) add_checksum(sum_balances(amounts, LENGTH(amounts)));
  write_log(1, "%zu entries\n", LENGTH(amounts));
  print_checksum();
}
