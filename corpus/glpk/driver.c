// Solves generated packing problems with each of GLPK's methods.
#include "common/inputs.h"
#include "glpk.h"
#include <stdlib.h>

static glp_prob *generate(int rows, int columns, int per_column, int kind) {
  glp_prob *problem = glp_create_prob();
  int index[32];
  double value[32];
  glp_set_obj_dir(problem, GLP_MAX);
  glp_add_rows(problem, rows);
  glp_add_cols(problem, columns);
  for (int row = 1; row <= rows; row++)
    glp_set_row_bnds(problem, row, GLP_UP, 0, 100 + random_below(100));
  for (int column = 1, band = rows / per_column; column <= columns; column++) {
    for (int i = 1; i <= per_column; i++) {
      index[i] = (i - 1) * band + 1 + random_below(band);
      value[i] = 1 + random_below(40);
    }
    glp_set_mat_col(problem, column, per_column, index, value);
    glp_set_col_bnds(problem, column, GLP_DB, 0, 10);
    glp_set_col_kind(problem, column, kind);
    glp_set_obj_coef(problem, column, 50 + random_below(50));
  }
  return problem;
}

static void finish(const char *label, int status, glp_prob *problem,
                   double (*value)(glp_prob *, int)) {
  if (status)
    exit(1);
  for (int column = 1; column <= glp_get_num_cols(problem); column++)
    checksum_double(value(problem, column));
  print_checksum(label);
  glp_delete_prob(problem);
}

static void simplex(const char *label, int method, int factorization) {
  glp_prob *problem = generate(300, 700, 5, GLP_CV);
  glp_smcp options;
  glp_bfcp basis;
  glp_init_smcp(&options);
  options.meth = method;
  glp_get_bfcp(problem, &basis);
  basis.type = factorization;
  glp_set_bfcp(problem, &basis);
  glp_scale_prob(problem, GLP_SF_AUTO);
  finish(label, glp_simplex(problem, &options), problem, glp_get_col_prim);
}

int main(void) {
  glp_term_out(GLP_OFF);
  simplex("primal", GLP_PRIMAL, GLP_BF_LUF + GLP_BF_FT);
  simplex("dual", GLP_DUALP, GLP_BF_LUF + GLP_BF_FT);
  simplex("schur", GLP_PRIMAL, GLP_BF_BTF + GLP_BF_BG);

  glp_prob *problem = generate(400, 900, 4, GLP_CV);
  finish("interior", glp_interior(problem, NULL), problem, glp_ipt_col_prim);

  glp_iocp options;
  glp_init_iocp(&options);
  options.presolve = options.mir_cuts = options.cov_cuts = GLP_ON;
  problem = generate(10, 40, 5, GLP_BV);
  finish("integer", glp_intopt(problem, &options), problem, glp_mip_col_val);
  return 0;
}
