#pragma once
#include "../common.h"

#ifdef BY_HAND
// Defines `sort_by_hand`: a top-down merge sort with the same comparisons as glibc's qsort.
#define DEFINE_SORT(type, compare)                                                                 \
  static void sort_range(type *items, size_t count, type *buffer) {                                \
    type *left = items, *middle = items + count / 2, *right = middle, *end = items + count;        \
    type *out = buffer;                                                                            \
    if (middle - items > 1)                                                                        \
      sort_range(items, middle - items, buffer);                                                   \
    if (end - middle > 1)                                                                          \
      sort_range(middle, end - middle, buffer);                                                    \
    while (left < middle && right < end) {                                                         \
      size_t is_right = compare(left, right) > 0;                                                  \
      *out++ = *(__builtin_unpredictable(is_right) ? right : left);                                \
      right += is_right, left += !is_right;                                                        \
    }                                                                                              \
    while (left < middle)                                                                          \
      *out++ = *left++;                                                                            \
    memcpy(items, buffer, (out - buffer) * sizeof(type));                                          \
  }                                                                                                \
  static void sort_by_hand(type *items, size_t count) {                                            \
    type *buffer = (type *)malloc(count * sizeof(type));                                           \
    if (buffer)                                                                                    \
      sort_range(items, count, buffer);                                                            \
    else                                                                                           \
      qsort(items, count, sizeof(type), compare);                                                  \
    free(buffer);                                                                                  \
  }
#endif
