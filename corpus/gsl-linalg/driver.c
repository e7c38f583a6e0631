// Dense linear algebra and Fourier transforms with GSL, in phases of about equal time.
#include "common/inputs.h"
#include <gsl/gsl_cblas.h>
#include <gsl/gsl_eigen.h>
#include <gsl/gsl_fft_complex.h>
#include <gsl/gsl_fft_complex_float.h>
#include <gsl/gsl_fft_halfcomplex.h>
#include <gsl/gsl_fft_real.h>
#include <gsl/gsl_linalg.h>

enum { N = 96, SIZE = 2 * N * N };
static double a[SIZE], b[SIZE], definite[SIZE], out[SIZE], out2[SIZE], out3[SIZE];
static float a32[SIZE], b32[SIZE], out32[SIZE];

// True `repeats` times, after which it prints a checksum of the outputs.
static int phase(const char *label, int repeats) {
  static int done;
  if (done++ < repeats)
    return 1;
  done = 0;
  checksum_bytes(out, sizeof out);
  checksum_bytes(out2, sizeof out2);
  checksum_bytes(out3, sizeof out3);
  checksum_bytes(out32, sizeof out32);
  print_checksum(label);
  return 0;
}

static double *load(const double *from, int count) {
  return memcpy(out, from, count * sizeof *out);
}

static void blas(void) {
  const double one[2] = {1, 0.5}, zero[2] = {0, 0};
  const float one32[2] = {1, 0.5f}, zero32[2] = {0, 0};
  const int row = CblasRowMajor, plain = CblasNoTrans, trans = CblasTrans, upper = CblasUpper,
            left = CblasLeft, nonunit = CblasNonUnit;
  while (phase("dgemm", 64))
    cblas_dgemm(row, plain, plain, N, N, N, 1, a, N, b, N, 0, out, N);
  while (phase("sgemm", 61))
    cblas_sgemm(row, plain, trans, N, N, N, 1, a32, N, b32, N, 0, out32, N);
  while (phase("zgemm", 26))
    cblas_zgemm(row, plain, plain, N, N, N, one, a, N, b, N, zero, out, N);
  while (phase("cgemm", 51))
    cblas_cgemm(row, trans, plain, N, N, N, one32, a32, N, b32, N, zero32, out32, N);
  while (phase("dsymm", 62))
    cblas_dsymm(row, left, upper, N, N, 1, a, N, b, N, 0, out, N);
  while (phase("ssyr2k", 65))
    cblas_ssyr2k(row, upper, plain, N, N, 1, a32, N, b32, N, 0, out32, N);
  while (phase("zherk", 51))
    cblas_zherk(row, upper, plain, N, N, 1, a, N, 0, out, N);
  while (phase("dtrmm", 110))
    cblas_dtrmm(row, left, upper, plain, nonunit, N, N, 1, a, N, load(b, N * N), N);
  while (phase("dtrsm", 190))
    cblas_dtrsm(row, left, upper, plain, nonunit, N, N, 1, definite, N, load(b, N * N), N);
  while (phase("sgemv", 17000))
    cblas_sgemv(row, trans, N, N, 1, a32, N, b32, 1, 0, out32, 1);
  while (phase("dgbmv", 3400))
    cblas_dgbmv(row, plain, 1000, 1000, 4, 4, 1, a, 9, b, 1, 0, out, 1);
  while (phase("chemv", 2400))
    cblas_chemv(row, upper, N, one32, a32, N, b32, 1, zero32, out32, 1);
  while (phase("sspr2", 7700))
    cblas_sspr2(row, upper, N, 0.01f, a32, 1, b32, 1, out32);
  while (phase("zgerc", 2800))
    cblas_zgerc(row, N, N, one, a, 1, b, 1, out, N);
  while (phase("srot", 8400))
    cblas_srot(N * N, out32, 1, out32 + N * N, 1, 0.6f, 0.8f);
  while (phase("isamax", 1300))
    out[0] = cblas_isamax(SIZE, a32, 1);
}

static void decompositions(void) {
  gsl_matrix_view matrix = gsl_matrix_view_array(out, N, N),
                  second = gsl_matrix_view_array(out2, N, N);
  gsl_vector_view values = gsl_vector_view_array(out3, N),
                  work = gsl_vector_view_array(out3 + N, N);
  gsl_vector_complex_view complex_values = gsl_vector_complex_view_array(out3, N);
  gsl_matrix *m = &matrix.matrix, *vectors = &second.matrix;
  gsl_permutation *order = gsl_permutation_alloc(N);
  gsl_eigen_symmv_workspace *symmetric = gsl_eigen_symmv_alloc(N);
  gsl_eigen_nonsymm_workspace *general = gsl_eigen_nonsymm_alloc(N);
  int sign;
  while (phase("lu", 200)) {
    load(a, N * N);
    gsl_linalg_LU_decomp(m, order, &sign);
  }
  while (phase("cholesky", 200)) {
    load(definite, N * N);
    gsl_linalg_cholesky_decomp1(m);
  }
  while (phase("qr", 120)) {
    load(a, N * N);
    gsl_linalg_QR_decomp(m, &values.vector);
  }
  while (phase("svd", 7)) {
    load(a, N * N);
    gsl_linalg_SV_decomp(m, vectors, &values.vector, &work.vector);
  }
  while (phase("symmetric eigenvectors", 14)) {
    load(definite, N * N);
    gsl_eigen_symmv(m, &values.vector, vectors, symmetric);
  }
  while (phase("general eigenvalues", 5)) {
    load(a, N * N);
    gsl_eigen_nonsymm(m, &complex_values.vector, general);
  }
  gsl_eigen_nonsymm_free(general);
  gsl_eigen_symmv_free(symmetric);
  gsl_permutation_free(order);
}

static void transforms(void) {
  enum { MIXED = 2 * 3 * 4 * 5 * 7 * 3, REAL = 2 * 3 * 4 * 5 * 5 * 3 };
  gsl_fft_complex_wavetable *table = gsl_fft_complex_wavetable_alloc(MIXED);
  gsl_fft_complex_workspace *work = gsl_fft_complex_workspace_alloc(MIXED);
  gsl_fft_real_wavetable *real_table = gsl_fft_real_wavetable_alloc(REAL);
  gsl_fft_halfcomplex_wavetable *half_table = gsl_fft_halfcomplex_wavetable_alloc(REAL);
  gsl_fft_real_workspace *real_work = gsl_fft_real_workspace_alloc(REAL);
  while (phase("mixed-radix fft", 1000))
    gsl_fft_complex_forward(load(a, 2 * MIXED), 1, MIXED, table, work);
  while (phase("radix-2 fft", 940))
    gsl_fft_complex_radix2_forward(load(a, 4096), 1, 2048);
  while (phase("float fft", 930))
    gsl_fft_complex_float_radix2_dif_forward(memcpy(out32, a32, 4096 * sizeof *a32), 1, 2048);
  while (phase("real fft", 2400))
    gsl_fft_real_transform(load(a, REAL), 1, REAL, real_table, real_work);
  while (phase("half-complex fft", 2100))
    gsl_fft_halfcomplex_inverse(load(a, REAL), 1, REAL, half_table, real_work);
  while (phase("real radix-2 fft", 620))
    gsl_fft_real_radix2_transform(load(a, 4096), 1, 4096);
  gsl_fft_real_workspace_free(real_work);
  gsl_fft_halfcomplex_wavetable_free(half_table);
  gsl_fft_real_wavetable_free(real_table);
  gsl_fft_complex_workspace_free(work);
  gsl_fft_complex_wavetable_free(table);
}

int main(void) {
  for (int i = 0; i < SIZE; i++) {
    a32[i] = a[i] = random_unit() - 0.5;
    b32[i] = b[i] = random_unit() - 0.5;
  }
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      definite[i * N + j] = i == j ? N : a[i * N + j] + a[j * N + i];
  blas();
  decompositions();
  transforms();
  return 0;
}
