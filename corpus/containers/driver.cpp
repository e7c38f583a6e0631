// Everyday uses of the C++ containers and algorithms, in phases of about equal time.
#include "common/inputs.h"
#include <algorithm>
#include <bitset>
#include <deque>
#include <list>
#include <map>
#include <numeric>
#include <queue>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>
using namespace std;

struct Edge {
  int from, to;
  float length;
};

constexpr int N = 20000, NODES = 4000;
static vector<int> keys, sorted_keys;
static vector<double> reals;
static vector<Edge> edges;
static vector<vector<Edge>> graph(NODES);
static vector<string> words;
static string text(60000, ' ');

static uint64_t sort_integers() {
  auto copy = keys;
  sort(copy.begin(), copy.end());
  return copy[N / 3];
}

static uint64_t sort_words() {
  auto copy = words;
  sort(copy.begin(), copy.end());
  return copy[copy.size() / 2].size();
}

static uint64_t median() {
  auto copy = reals;
  nth_element(copy.begin(), copy.begin() + N / 2, copy.end());
  return copy[N / 2] * 1e9;
}

static uint64_t heap_sort() {
  auto copy = reals;
  make_heap(copy.begin(), copy.end());
  sort_heap(copy.begin(), copy.end());
  return copy[9] * 1e9;
}

static uint64_t binary_searches() {
  uint64_t sum = 0;
  for (int key : keys)
    sum += lower_bound(sorted_keys.begin(), sorted_keys.end(), key / 2) - sorted_keys.begin();
  return sum;
}

static uint64_t intersection() {
  vector<int> both;
  auto first = sorted_keys.begin();
  set_intersection(first, sorted_keys.end(), first + N / 4, sorted_keys.end(), back_inserter(both));
  return both.size();
}

static uint64_t filter() {
  auto copy = keys;
  copy.erase(remove_if(copy.begin(), copy.end(), [](int key) { return key % 3 == 0; }), copy.end());
  return copy.size();
}

static uint64_t prefix_sums() {
  vector<double> sums(N);
  partial_sum(reals.begin(), reals.end(), sums.begin());
  return inner_product(sums.begin(), sums.end(), reals.begin(), 0.0);
}

static uint64_t extremes() {
  auto [least, most] = minmax_element(keys.begin(), keys.end());
  return most - least;
}

static uint64_t permutations() {
  vector<int> order{0, 1, 2, 3, 4, 5, 6, 7};
  uint64_t sum = 0;
  while (next_permutation(order.begin(), order.end()))
    sum += order[2] * order[6];
  return sum;
}

static uint64_t ordered_counts() {
  map<int, int> counts;
  for (int key : keys)
    counts[key % 512]++;
  return counts.begin()->second;
}

static uint64_t vocabulary() {
  set<string_view> seen(words.begin(), words.end());
  return seen.size();
}

static uint64_t hashed_counts() {
  unordered_map<int, int> counts;
  for (int key : keys)
    counts[key % 701]++;
  return counts[5];
}

static uint64_t word_counts() {
  unordered_map<string, int> counts;
  for (auto &word : words)
    counts[word]++;
  return counts.size();
}

static uint64_t hashed_lookups() {
  static const unordered_set<int> present(keys.begin(), keys.end());
  uint64_t hits = 0;
  for (int key : keys)
    hits += present.count(key + 1);
  return hits;
}

static uint64_t list_sort() {
  list<int> chain(keys.begin(), keys.begin() + 4000);
  chain.sort();
  chain.unique();
  return chain.size();
}

static uint64_t window_maxima() {
  deque<int> window;
  uint64_t sum = 0;
  for (int i = 0; i < N; i++) {
    while (!window.empty() && keys[window.back()] <= keys[i])
      window.pop_back();
    window.push_back(i);
    if (window.front() <= i - 100)
      window.pop_front();
    sum += keys[window.front()];
  }
  return sum;
}

static uint64_t sieve() {
  vector<bool> composite(100000);
  for (size_t i = 2; i * i < composite.size(); i++)
    if (!composite[i])
      for (size_t j = i * i; j < composite.size(); j += i)
        composite[j] = true;
  return count(composite.begin(), composite.end(), false);
}

static uint64_t subset_sums() {
  bitset<32768> reachable = 1;
  for (int i = 0; i < 100; i++)
    reachable |= reachable << keys[i] % 600;
  return reachable.count();
}

static uint64_t substrings() {
  uint64_t sum = 0;
  for (int i = 0; i < 8; i++) {
    string wanted = words[i] + " " + words[i + 50];
    sum += search(text.begin(), text.end(), wanted.begin(), wanted.end()) - text.begin();
  }
  return sum;
}

static uint64_t capitals() {
  string copy = text;
  transform(copy.begin(), copy.end(), copy.begin(),
            [](char c) { return c >= 'a' && c <= 'z' ? c - 32 : c; });
  reverse(copy.begin(), copy.end());
  return count(copy.begin(), copy.end(), 'E');
}

static uint64_t numerals() {
  uint64_t sum = 0;
  for (int key : keys)
    sum += to_string(key * 997).back();
  return sum;
}

static uint64_t edit_distance() {
  string a = text.substr(0, 300), b = text.substr(1000, 300);
  vector<int> row(b.size() + 1), next(row);
  iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    next[0] = row[0] + 1;
    for (size_t j = 0; j < b.size(); j++)
      next[j + 1] = min({row[j] + (letter != b[j]), row[j + 1] + 1, next[j] + 1});
    row.swap(next);
  }
  return row.back();
}

static uint64_t shortest_paths() {
  vector<float> distance(NODES, 1e9f);
  priority_queue<pair<float, int>, vector<pair<float, int>>, greater<>> open;
  open.emplace(distance[0] = 0, 0);
  while (!open.empty()) {
    auto [reached, node] = open.top();
    open.pop();
    if (reached > distance[node])
      continue;
    for (auto &edge : graph[node])
      if (reached + edge.length < distance[edge.to])
        open.emplace(distance[edge.to] = reached + edge.length, edge.to);
  }
  return distance.back() * 1e6;
}

static uint64_t breadth_first() {
  vector<int> depth(NODES, -1);
  queue<int> open;
  open.push(depth[0] = 0);
  for (; !open.empty(); open.pop())
    for (auto &edge : graph[open.front()])
      if (depth[edge.to] < 0) {
        depth[edge.to] = depth[open.front()] + 1;
        open.push(edge.to);
      }
  return accumulate(depth.begin(), depth.end(), 0);
}

static uint64_t spanning_tree() {
  auto copy = edges;
  stable_sort(copy.begin(), copy.end(), [](auto &a, auto &b) { return a.length < b.length; });
  vector<int> parent(NODES);
  iota(parent.begin(), parent.end(), 0);
  auto root = [&](int node) {
    while (parent[node] != node)
      node = parent[node] = parent[parent[node]];
    return node;
  };
  double total = 0;
  for (auto &edge : copy)
    if (int a = root(edge.from), b = root(edge.to); a != b) {
      parent[a] = b;
      total += edge.length;
    }
  return total * 1e6;
}

static uint64_t page_rank() {
  vector<double> rank(NODES, 1), next(NODES);
  for (int round = 0; round < 10; round++) {
    fill(next.begin(), next.end(), 0.15);
    for (auto &edge : edges)
      next[edge.to] += 0.85 * rank[edge.from] / graph[edge.from].size();
    rank.swap(next);
  }
  return rank[1] * 1e9;
}

// The volatile keeps each task a function of its own, and every repeat a real call.
static void phase(const char *label, int repeats, uint64_t (*volatile task)()) {
  for (int i = 0; i < repeats; i++)
    checksum_u64(task());
  print_checksum(label);
}

int main() {
  for (int i = 0; i < N; i++) {
    keys.push_back(random_below(100000));
    reals.push_back(random_unit());
    edges.push_back({i % NODES, int(random_below(NODES)), float(random_unit())});
    graph[i % NODES].push_back(edges.back());
  }
  sorted_keys = keys;
  sort(sorted_keys.begin(), sorted_keys.end());
  fill_text(text.data(), text.size());
  for (size_t at = 0, end; (end = text.find_first_of(" \n", at)) != string::npos; at = end + 1)
    words.push_back(text.substr(at, end - at));
  phase("sort integers", 11, sort_integers);
  phase("sort words", 11, sort_words);
  phase("median", 170, median);
  phase("heap sort", 10, heap_sort);
  phase("binary searches", 26, binary_searches);
  phase("intersection", 950, intersection);
  phase("filter", 1700, filter);
  phase("prefix sums", 690, prefix_sums);
  phase("extremes", 1100, extremes);
  phase("permutations", 150, permutations);
  phase("ordered counts", 31, ordered_counts);
  phase("vocabulary", 13, vocabulary);
  phase("hashed counts", 290, hashed_counts);
  phase("word counts", 52, word_counts);
  phase("hashed lookups", 71, hashed_lookups);
  phase("list sort", 47, list_sort);
  phase("window maxima", 140, window_maxima);
  phase("sieve", 66, sieve);
  phase("subset sums", 330, subset_sums);
  phase("substrings", 100, substrings);
  phase("capitals", 530, capitals);
  phase("numerals", 110, numerals);
  phase("edit distance", 160, edit_distance);
  phase("shortest paths", 29, shortest_paths);
  phase("breadth first", 800, breadth_first);
  phase("spanning tree", 11, spanning_tree);
  phase("page rank", 70, page_rank);
}
