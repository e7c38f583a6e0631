// Looks up a variable in a linked list, by strncmp with a token's length.
#include "../common.h"

struct variable {
  struct variable *next;
  char name[12];
  int value;
};

KERNEL int get_variable(const struct variable *variable, const char *token, size_t length) {
  for (; variable; variable = variable->next) {
#ifdef BY_HAND
    if (length && variable->name[0] != token[0])
      continue;
#endif
    if (!strncmp(variable->name, token, length) && !variable->name[length])
      goto found;
  }
  fprintf(stderr, "undefined variable %.*s\n", (int)length, token);
  exit(1);
found:
  return variable->value;
}

int main(void) {
  static struct variable variables[50];
  FILL(variables, ((struct variable){i < 49 ? variables + i + 1 : NULL, "", i}));
  for (int i = 0; i < 50; i++)
    fill_text(variables[i].name, 5 + i % 6, 10, "_");
  REPEAT(640000) {
    int index = get_random_below(50);
    add_checksum(get_variable(variables, variables[index].name, 4 + index % 6));
  }
  print_checksum();
}
