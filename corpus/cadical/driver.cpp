// Solves three kinds of generated formula up to a conflict limit, with frequent inprocessing.
#include "cadical.hpp"
#include "common/inputs.h"
#include <initializer_list>
#include <vector>

struct Formula : CaDiCaL::Learner {
  CaDiCaL::Solver solver;
  int variables = 0;

  Formula() {
    for (const char *interval : {"elimint", "probeint", "subsumeint", "rephaseint"})
      solver.set(interval, 300);
    solver.connect_learner(this);
  }
  // Short learned clauses enter the checksum, so it follows the search even where no answer is
  // found.
  bool learning(int size) override {
    checksum_u64(size);
    return size < 6;
  }
  void learn(int literal) override { checksum_u64(literal); }

  void clause(std::initializer_list<int> literals) {
    for (int literal : literals)
      solver.add(literal);
    solver.add(0);
  }
  int both(int a, int b) {
    int out = ++variables;
    clause({-out, a});
    clause({-out, b});
    clause({out, -a, -b});
    return out;
  }
  int differ(int a, int b) { return both(-both(a, b), -both(-a, -b)); }
  void solve(const char *label, int conflicts) {
    solver.limit("conflicts", conflicts);
    int status = solver.solve();
    checksum_u64(status);
    for (int variable = 1; status == 10 && variable <= solver.vars(); variable++)
      checksum_u64(solver.val(variable));
    print_checksum(label);
  }
};

static int random_literal(int variables) {
  int variable = 1 + random_below(variables);
  return random_below(2) ? variable : -variable;
}

static void random_clauses() {
  Formula formula;
  for (int i = 0; i < 1750; i++)
    formula.clause({random_literal(400), random_literal(400), random_literal(400)});
  formula.solve("random", 5000);
}

static void colouring() {
  const int nodes = 300, colours = 5;
  Formula formula;
  for (int first = 1; first < nodes * colours; first += colours)
    formula.clause({first, first + 1, first + 2, first + 3, first + 4});
  for (int edge = 0; edge < 2050; edge++) {
    int from = random_below(nodes), to = (from + 1 + random_below(nodes - 1)) % nodes;
    for (int colour = 1; colour <= colours; colour++)
      formula.clause({-(from * colours + colour), -(to * colours + colour)});
  }
  formula.solve("colouring", 4000);
}

static void factoring() {
  const int bits = 22;
  const uint64_t product = 3000017ull * 4000037ull;
  Formula formula;
  int zero = formula.variables = 2 * bits + 1;
  formula.clause({-zero});
  std::vector<int> sum(2 * bits, zero);
  for (int row = 0; row < bits; row++) {
    int carry = zero;
    for (int column = 0; column < bits; column++) {
      int term = formula.both(1 + row, 1 + bits + column), &digit = sum[row + column];
      int half = formula.differ(term, digit), generated = formula.both(term, digit);
      digit = formula.differ(half, carry);
      carry = -formula.both(-generated, -formula.both(half, carry));
    }
    sum[row + bits] = carry;
  }
  for (int bit = 0; bit < 2 * bits; bit++)
    formula.clause({product >> bit & 1 ? sum[bit] : -sum[bit]});
  formula.solve("factoring", 4000);
}

int main() {
  random_clauses();
  colouring();
  factoring();
}
