// Dijkstra's selection step: the index of the nearest vertex that is not visited.
#include "../common.h"
#include <limits.h>

KERNEL int find_nearest(const int *distance, const int *visited, int count) {
  int best = -1, minimum = INT_MAX, i = 0;
#ifdef BY_HAND
  // A block's distances are read only if the scalar loop reads one, and if they share a page.
  __v4si minima = (__v4si)_mm_set1_epi32(INT_MAX), blocks = {0};
  for (; i + 4 <= count && (uintptr_t)distance % 16 == 0; i += 4) {
    __v4si is_open = (__v4si)LOAD_VECTOR(visited + i) == 0;
    const void *source = _mm_movemask_epi8((__m128i)is_open) ? distance + i : visited + i;
    __v4si values = (__v4si)LOAD_VECTOR(source), is_less = is_open & (values < minima);
    minima = (values & is_less) | (minima & ~is_less);
    blocks = (i & is_less) | (blocks & ~is_less);
  }
  for (int k = 0; k < 4; k++)
    if (minima[k] < minimum || (minima[k] == minimum && blocks[k] + k < best))
      minimum = minima[k], best = blocks[k] + k;
#endif
  for (; i < count; i++)
    if (!visited[i] && distance[i] < minimum) {
      minimum = distance[i];
      best = i;
    }
  return best;
}

int main(void) {
  static int distance[2000], visited[2000];
  FILL(distance, get_random_below(100000));
  FILL(visited, !get_random_below(4));
  REPEAT(28000) {
    int best = find_nearest(distance, visited, LENGTH(distance));
    distance[best] += get_random_below(100000);
    add_checksum(best);
  }
  print_checksum();
}
