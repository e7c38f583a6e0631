// The height of a binary tree: half of the calls get a null pointer.
#include "../common.h"

struct node {
  struct node *left, *right;
};

INLINE int get_maximum(int a, int b) { return a > b ? a : b; }

#ifdef BY_HAND
int get_height(const struct node *node);

INLINE int expand_once(const struct node *node) {
  return node ? 1 + get_maximum(get_height(node->left), get_height(node->right)) : 0;
}

INLINE int expand_twice(const struct node *node) {
  return node ? 1 + get_maximum(expand_once(node->left), expand_once(node->right)) : 0;
}
#endif

int get_height(const struct node *node) {
  if (!node)
    return 0;
#ifdef BY_HAND
  return 1 + get_maximum(expand_twice(node->left), expand_twice(node->right));
#else
  return 1 + get_maximum(get_height(node->left), get_height(node->right));
#endif
}

int main(void) {
  static struct node nodes[1000];
  for (int i = 1; i < 1000; i++) {
    struct node **link = &(struct node *){nodes};
    while (*link)
      link = get_random_below(2) ? &(*link)->left : &(*link)->right;
    *link = nodes + i;
  }
  REPEAT(21000) add_checksum(get_height(nodes));
  print_checksum();
}
