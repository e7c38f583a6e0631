// A member function that enumerates permutations, with the recursive call in a loop.
#include "../common.h"
#include <utility>

struct Enumerator {
  int items[8], size;
  long ascent_count;
  void visit(int depth);
#ifdef BY_HAND
  template <int levels> __attribute__((always_inline)) void expand(int depth) {
    if (depth == size) {
      ascent_count += items[0] < items[size - 1];
      return;
    }
    for (int i = depth; i < size; ++i) {
      std::swap(items[depth], items[i]);
      if constexpr (levels > 0)
        expand<levels - 1>(depth + 1);
      else
        visit(depth + 1);
      std::swap(items[depth], items[i]);
    }
  }
#endif
};

void Enumerator::visit(int depth) {
#ifdef BY_HAND
  expand<3>(depth);
#else
  if (depth == size) {
    ascent_count += items[0] < items[size - 1];
    return;
  }
  for (int i = depth; i < size; ++i) {
    std::swap(items[depth], items[i]);
    visit(depth + 1);
    std::swap(items[depth], items[i]);
  }
#endif
}

int main() {
  REPEAT(200) {
    Enumerator enumerator{{}, 8, 0};
    FILL(enumerator.items, get_random_below(10));
    enumerator.visit(0);
    add_checksum(enumerator.ascent_count);
  }
  print_checksum();
}
