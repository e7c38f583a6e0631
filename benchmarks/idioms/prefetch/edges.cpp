// One Bellman-Ford pass over an edge list, with a range-based loop.
#include "../common.h"
#include <vector>

struct Edge {
  int source, target, weight;
};
struct Vertex {
  long distance;
  int parent, padding[5];
};

KERNEL int relax_edges(const std::vector<Edge> &edges, std::vector<Vertex> &vertices) {
  int change_count = 0;
  for (const Edge &edge : edges) {
#ifdef BY_HAND
    if (edges.data() + edges.size() - &edge > 16) {
      __builtin_prefetch(&vertices[(&edge)[16].source]);
      __builtin_prefetch(&vertices[(&edge)[16].target]);
    }
#endif
    long distance = vertices[edge.source].distance + edge.weight;
    if (distance < vertices[edge.target].distance) {
      vertices[edge.target].distance = distance;
      vertices[edge.target].parent = edge.source;
      ++change_count;
    }
  }
  return change_count;
}

int main() {
  std::vector<Vertex> vertices(1 << 20);
  std::vector<Edge> edges(1 << 19);
  for (Edge &edge : edges)
    edge = {int(get_random() >> 12), int(get_random() >> 12), int(get_random_below(200)) - 100};
  REPEAT(8) add_checksum(relax_edges(edges, vertices));
  print_checksum();
}
