// Solves random 3-SAT formulas, some satisfiable and some not.
#include "common/inputs.h"
#include "picosat.h"

enum { FORMULAS = 8, VARIABLES = 190, CLAUSES = 809 };

int main(void) {
  for (int formula = 0; formula < FORMULAS; formula++) {
    PicoSAT *solver = picosat_init();
    for (int clause = 0; clause < CLAUSES; clause++) {
      for (int i = 0; i < 3; i++) {
        int variable = 1 + random_below(VARIABLES);
        picosat_add(solver, random_below(2) ? variable : -variable);
      }
      picosat_add(solver, 0);
    }
    int satisfiable = picosat_sat(solver, -1) == PICOSAT_SATISFIABLE;
    for (int variable = 1; satisfiable && variable <= VARIABLES; variable++)
      checksum_u64(picosat_deref(solver, variable));
    checksum_u64(picosat_propagations(solver));
    print_checksum(satisfiable ? "satisfiable" : "unsatisfiable");
    picosat_reset(solver);
  }
  return 0;
}
