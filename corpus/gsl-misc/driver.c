// Sorting, statistics, random numbers, splines, wavelets, special functions and ODEs with GSL.
#include "common/inputs.h"
#include <gsl/gsl_chebyshev.h>
#include <gsl/gsl_histogram.h>
#include <gsl/gsl_interp.h>
#include <gsl/gsl_odeiv2.h>
#include <gsl/gsl_poly.h>
#include <gsl/gsl_qrng.h>
#include <gsl/gsl_rng.h>
#include <gsl/gsl_sf_gegenbauer.h>
#include <gsl/gsl_sf_laguerre.h>
#include <gsl/gsl_sf_legendre.h>
#include <gsl/gsl_sort.h>
#include <gsl/gsl_sort_int.h>
#include <gsl/gsl_statistics.h>
#include <gsl/gsl_sum.h>
#include <gsl/gsl_wavelet.h>

enum { N = 4096, SPRINGS = 256 };
static double x[N], y[N], knots[N], out[N];
static float x32[N];
static int keys[N];
static size_t indices[N];

// True `repeats` times, after which it prints a checksum of the outputs.
static int phase(const char *label, int repeats) {
  static int done;
  if (done++ < repeats)
    return 1;
  done = 0;
  checksum_bytes(out, sizeof out);
  checksum_bytes(indices, sizeof indices);
  print_checksum(label);
  return 0;
}

static double *load(const double *from) { return memcpy(out, from, sizeof out); }

static void statistics(void) {
  gsl_histogram *histogram = gsl_histogram_calloc_uniform(200, 0, 1);
  while (phase("sort", 48))
    gsl_sort(load(x), 1, N);
  while (phase("sort index", 62))
    gsl_sort_int_index(indices, keys, 1, N);
  while (phase("smallest", 1400))
    gsl_sort_smallest(out, 100, x, 1, N);
  while (phase("median", 1900))
    out[0] = gsl_stats_median(load(y), 1, N);
  while (phase("variance", 280))
    out[0] = gsl_stats_float_variance(x32, 1, N);
  while (phase("correlation", 470))
    out[0] = gsl_stats_correlation(x, 1, y, 1, N);
  while (phase("extremes", 4800))
    gsl_stats_int_minmax_index(indices, indices + 1, keys, 1, N);
  while (phase("histogram", 1300))
    for (int i = 0; i < N; i++)
      gsl_histogram_accumulate(histogram, x[i], y[i]);
  checksum_bytes(histogram->bin, histogram->n * sizeof *histogram->bin);
  gsl_histogram_free(histogram);
}

static void draw(const char *label, int repeats, const gsl_rng_type *type) {
  gsl_rng *generator = gsl_rng_alloc(type);
  while (phase(label, repeats))
    for (int i = 0; i < N; i++)
      indices[i] += gsl_rng_get(generator);
  gsl_rng_free(generator);
}

static void random_numbers(void) {
  gsl_qrng *sobol = gsl_qrng_alloc(gsl_qrng_sobol, 32);
  draw("mt19937", 1900, gsl_rng_mt19937);
  draw("ranlxd", 20, gsl_rng_ranlxd2);
  draw("ranlux", 360, gsl_rng_ranlux);
  draw("cmrg", 620, gsl_rng_cmrg);
  draw("taus113", 1900, gsl_rng_taus113);
  while (phase("sobol", 10000))
    for (int i = 0; i < N; i += 32)
      gsl_qrng_get(sobol, out + i);
  gsl_qrng_free(sobol);
}

static void interpolate(const char *label, int repeats, const gsl_interp_type *type, int count) {
  gsl_interp *curve = gsl_interp_alloc(type, count);
  while (phase(label, repeats)) {
    gsl_interp_init(curve, knots, y, count);
    for (int i = 0; i < count / 4; i++)
      out[i] = gsl_interp_eval(curve, knots, y, 1 + x[i] * (count - 3), NULL);
    out[N - 1] = gsl_interp_eval_integ(curve, knots, y, 1, count - 2, NULL);
  }
  gsl_interp_free(curve);
}

static void wavelet(const char *label, int repeats, const gsl_wavelet_type *type, int member,
                    gsl_wavelet_direction direction) {
  gsl_wavelet *filter = gsl_wavelet_alloc(type, member);
  gsl_wavelet_workspace *work = gsl_wavelet_workspace_alloc(N);
  while (phase(label, repeats))
    gsl_wavelet_transform(filter, load(x), 1, N, direction, work);
  gsl_wavelet_workspace_free(work);
  gsl_wavelet_free(filter);
}

static double runge(double at, void *unused) { return 1 / (1 + 25 * at * at); }

static void functions(void) {
  gsl_function function = {runge, NULL};
  gsl_cheb_series *series = gsl_cheb_alloc(60);
  gsl_poly_complex_workspace *roots = gsl_poly_complex_workspace_alloc(40);
  gsl_sum_levin_u_workspace *levin = gsl_sum_levin_u_alloc(40);
  double terms[40];
  gsl_cheb_init(series, &function, 0, 1);
  for (int i = 0; i < 40; i++)
    terms[i] = 1.0 / ((i + 1) * (i + 1));
  while (phase("chebyshev", 45))
    for (int i = 0; i < N; i++)
      out[i] = gsl_cheb_eval(series, x[i]);
  while (phase("polynomial roots", 190))
    gsl_poly_complex_solve(x, 40, roots, out);
  while (phase("divided differences", 5800))
    gsl_poly_dd_init(out, knots, y, 100);
  while (phase("levin", 16000))
    gsl_sum_levin_u_accel(terms, 40, levin, out, out + 1);
  while (phase("legendre", 1100))
    gsl_sf_legendre_array(GSL_SF_LEGENDRE_SPHARM, 80, 0.3, out);
  while (phase("gegenbauer", 3200))
    gsl_sf_gegenpoly_array(1000, 1.5, 0.3, out);
  while (phase("laguerre", 350))
    for (int i = 0; i < 256; i++)
      out[i] = gsl_sf_laguerre_n(50, 1.5, 0.1 + 4 * x[i]);
  gsl_sum_levin_u_free(levin);
  gsl_poly_complex_workspace_free(roots);
  gsl_cheb_free(series);
}

// Independent oscillators: positions, then velocities.
static int springs(double time, const double *restrict state, double *restrict slope,
                   void *unused) {
  for (int i = 0; i < SPRINGS; i++) {
    slope[i] = state[SPRINGS + i];
    slope[SPRINGS + i] = -state[i];
  }
  return 0;
}

static void integrate(const char *label, int repeats, const gsl_odeiv2_step_type *type) {
  gsl_odeiv2_system system = {springs, NULL, 2 * SPRINGS, NULL};
  gsl_odeiv2_driver *driver = gsl_odeiv2_driver_alloc_y_new(&system, type, 0.01, 1e-8, 1e-8);
  double time = 0;
  load(x);
  while (phase(label, repeats))
    gsl_odeiv2_driver_apply(driver, &time, time + 1, out);
  gsl_odeiv2_driver_free(driver);
}

int main(void) {
  for (int i = 0; i < N; i++) {
    x32[i] = x[i] = random_unit();
    y[i] = random_unit();
    knots[i] = i + 0.5 * random_unit();
    keys[i] = random_below(100000);
  }
  statistics();
  random_numbers();
  interpolate("cubic spline", 420, gsl_interp_cspline, 2000);
  interpolate("akima", 860, gsl_interp_akima, 2000);
  interpolate("steffen", 920, gsl_interp_steffen, 2000);
  wavelet("daubechies", 650, gsl_wavelet_daubechies, 12, gsl_wavelet_forward);
  functions();
  integrate("rk8pd", 1300, gsl_odeiv2_step_rk8pd);
  integrate("rkf45", 640, gsl_odeiv2_step_rkf45);
  integrate("adams", 170, gsl_odeiv2_step_msadams);
  return 0;
}
