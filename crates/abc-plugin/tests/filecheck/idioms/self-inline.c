// RUN: clang recipe=self-inline output=report
// RUN: clang recipe=self-inline prefix=ASM
typedef struct Node {
  struct Node *left, *right;
} Node;
void fill(char *);

// The plain clone starts with a `nopl` (15, 31, 128), since its frame is within the limit.
// CHECK-LABEL: @get_height: applied=[self-inline]
// CHECK-NEXT: rewrites: self-inline{{$}}
// ASM-LABEL: {{^}}get_height:
// ASM: .ascii "\017\037\200"
// ASM-COUNT-4: callq get_height
// ASM-NOT: callq get_height
int get_height(const Node *node) {
  if (!node)
    return 0;
  int left = get_height(node->left), right = get_height(node->right);
  return 1 + (left > right ? left : right);
}

// A deep recursion may go through `visit_children` at every level, so the clone's frame of two
// levels is too large. It starts with a call (232) of the depth check.
// CHECK-LABEL: @visit: applied=[self-inline]
// ASM-LABEL: {{^}}visit:
// ASM: .byte 232
// ASM: visit.abc_base
__attribute__((noinline)) int visit_children(const Node *node);
int visit(const Node *node) {
  char name[256];
  fill(name);
  if (!node)
    return 0;
  int result = name[0] ? visit(node->left) : visit_children(node);
  return result + name[1];
}
int visit_children(const Node *node) { return visit(node->left) + visit(node->right); }

// CHECK-LABEL: @count_nodes:
// CHECK-NOT: rewrites:
// CHECK: not self-inline: the callee or the call is `noinline`
__attribute__((noinline)) int count_nodes(const Node *node) {
  return node ? 1 + count_nodes(node->left) + count_nodes(node->right) : 0;
}

// CHECK-LABEL: @count_leaves:
// CHECK-NOT: rewrites:
// CHECK: not self-inline: another definition may replace the callee
__attribute__((weak)) int count_leaves(const Node *node) {
  return node ? count_leaves(node->left) + count_leaves(node->right) : 1;
}
