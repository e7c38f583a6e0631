// Orders, factorises and solves a mesh matrix and a random one, in phases of about equal time.
#include "amd.h"
#include "btf.h"
#include "colamd.h"
#include "common/inputs.h"
#include "cs.h"
#include "ldl.h"

enum { SIDE = 36, N = SIDE * SIDE, ROOM = 200 * N };
static double x[N], y[N], diagonal[N], values[ROOM];
static int order[N + 1], blocks[N + 1], parent[N], counts[N], starts[N + 1], work[5 * N],
    rows[ROOM];

// True `repeats` times, after which it prints the checksum.
static int phase(const char *label, int repeats) {
  static int done;
  if (done++ < repeats)
    return 1;
  done = 0;
  print_checksum(label);
  return 0;
}

static void consume(cs *matrix) {
  checksum_double(matrix->x[matrix->p[matrix->n] - 1]);
  cs_spfree(matrix);
}

static void consume_factors(csn *factors) {
  checksum_double(factors->L->x[factors->L->p[N / 2]]);
  cs_nfree(factors);
}

static void consume_indices(int *indices) {
  checksum_u64(indices[N / 2]);
  cs_free(indices);
}

static double *load(void) {
  checksum_double(y[N / 2]);
  return memcpy(y, x, sizeof y);
}

static void couple(cs *entries, int i, int j) {
  double weight = -random_unit();
  cs_entry(entries, i, j, weight);
  cs_entry(entries, j, i, weight);
}

int main(void) {
  cs *entries = cs_spalloc(N, N, 1, 1, 1), *scattered = cs_spalloc(N, N, 1, 1, 1);
  for (int i = 0; i < N; i++) {
    x[i] = random_unit();
    cs_entry(entries, i, i, 5);
    if (i % SIDE)
      couple(entries, i, i - 1);
    if (i >= SIDE)
      couple(entries, i, i - SIDE);
    for (int k = 0; k < 3; k++)
      cs_entry(scattered, random_below(N / 3) * 3 + k, i, x[i]);
  }
  cs *mesh = cs_compress(entries), *tangle = cs_compress(scattered);
  css *cholesky = cs_schol(1, mesh), *lu = cs_sqr(1, mesh, 0), *qr = cs_sqr(3, mesh, 1);
  csn *factors = cs_lu(mesh, lu, 0.1);
  int *tree = cs_etree(mesh, 0), *post = cs_post(tree, N), stats[COLAMD_STATS];
  double effort;

  while (phase("compress", 620))
    consume(cs_compress(entries));
  while (phase("transpose", 2500))
    consume(cs_transpose(tangle, 1));
  while (phase("add", 810))
    consume(cs_add(mesh, tangle, 1, 2));
  while (phase("multiply", 130))
    consume(cs_multiply(mesh, tangle));
  while (phase("permute", 2500))
    consume(cs_permute(mesh, cholesky->pinv, lu->q, 1));
  while (phase("symmetric permute", 1200))
    consume(cs_symperm(mesh, cholesky->pinv, 1));
  while (phase("duplicates", 4700))
    checksum_u64(cs_dupl(tangle));
  while (phase("drop", 1600))
    checksum_u64(cs_droptol(mesh, 0));
  while (phase("norm", 8300))
    checksum_double(cs_norm(mesh));
  while (phase("product", 4400))
    cs_gaxpy(mesh, x, load());
  while (phase("tree", 540))
    consume_indices(cs_etree(tangle, 1));
  while (phase("postorder", 3600))
    consume_indices(cs_post(cholesky->parent, N));
  while (phase("column counts", 590))
    consume_indices(cs_counts(mesh, tree, post, 0));
  while (phase("minimum degree", 120))
    consume_indices(cs_amd(1, mesh));
  while (phase("matching", 1100))
    consume_indices(cs_maxtrans(tangle, 0));
  while (phase("cholesky", 87))
    consume_factors(cs_chol(mesh, cholesky));
  while (phase("lu", 17))
    consume_factors(cs_lu(mesh, lu, 0.1));
  while (phase("qr", 7))
    consume_factors(cs_qr(mesh, qr));
  while (phase("lower solve", 1400))
    cs_lsolve(factors->L, load());
  while (phase("upper solve", 1400))
    cs_usolve(factors->U, load());
  while (phase("transposed lower solve", 1800))
    cs_ltsolve(factors->L, load());
  while (phase("transposed upper solve", 1900))
    cs_utsolve(factors->U, load());
  while (phase("amd", 110)) {
    amd_order(N, mesh->p, mesh->i, order, NULL, NULL);
    checksum_u64(order[N / 2]);
  }
  while (phase("colamd", 42)) {
    memcpy(rows, mesh->i, mesh->p[N] * sizeof *rows);
    memcpy(order, mesh->p, sizeof order);
    colamd(N, N, ROOM, rows, order, NULL, stats);
    checksum_u64(order[N / 2]);
  }
  while (phase("transversal", 19))
    checksum_u64(btf_maxtrans(N, N, tangle->p, tangle->i, 0, &effort, order, work));
  while (phase("components", 1000))
    checksum_u64(btf_strongcomp(N, tangle->p, tangle->i, NULL, order, blocks, work));
  while (phase("ldl pattern", 230)) {
    ldl_symbolic(N, mesh->p, mesh->i, starts, parent, counts, work, NULL, NULL);
    checksum_u64(starts[N]);
  }
  while (phase("ldl values", 27)) {
    ldl_numeric(N, mesh->p, mesh->i, mesh->x, starts, parent, counts, rows, values, diagonal, y,
                order, work, NULL, NULL);
    checksum_double(diagonal[N - 1]);
  }
  return 0;
}
