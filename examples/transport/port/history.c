// C port of `history` in slab.f90, using the header that `abc port c` generates.
#include "abc_port.h"
#include "fortran.h"

#include <math.h>
#include <string.h>

static double portable_log(double x) {
  int64_t bits;
  double s, series = 0;
  memcpy(&bits, &x, sizeof bits);
  const int64_t power = (bits - 0x3fe6a09e667f3bcd) >> 52;
  bits -= power * (1ll << 52);
  memcpy(&s, &bits, sizeof s);
  s = (s - 1) / (s + 1);
  for (int k = 21; k >= 1; k -= 2)
    series = series * (s * s) + 2.0 / k;
  return power * 0.6931471805599453 + s * series;
}

static double portable_cos(double angle) {
  const double x = 1.5707963267948966 - angle;
  double series = 1;
  for (int k = 20; k >= 2; k -= 2)
    series = 1 - series * (x * x) * (1.0 / (k * (k + 1)));
  return x * series;
}

void history_(int32_t *particle) {
  abc_stream stream = {SLAB_SEED, *particle, 0};
  double x = 0, mu = 1;
  int k = 1, collisions = 0;
  while (k >= 1 && k <= SLAB_LAYERS) {
    const struct material layer = SLAB_MATERIALS(k);
    const double total = layer.absorption + layer.scattering,
                 next_edge = SLAB_EDGE(mu > 0 ? k : k - 1);
    const double flight = -portable_log(abc_uniform(&stream)) / total,
                 to_edge = fabs((next_edge - x) / mu);
    SLAB_TRACK(k) += (int64_t)((flight < to_edge ? flight : to_edge) * (1 << 20));
    if (to_edge <= flight) {
      x = next_edge;
      k += mu > 0 ? 1 : -1;
      continue;
    }
    x += flight * mu;
    collisions++;
    if (abc_uniform(&stream) * total < layer.absorption) {
      SLAB_ABSORBED(k)++;
      break;
    }
    const double mu_cm = 2 * abc_uniform(&stream) - 1;
    const double mu_lab =
        (1 + layer.mass * mu_cm) / sqrt(1 + layer.mass * (layer.mass + 2 * mu_cm));
    const double azimuth = 3.141592653589793 * abc_uniform(&stream);
    mu = mu * mu_lab + sqrt(fmax((1 - mu * mu) * (1 - mu_lab * mu_lab), 0)) * portable_cos(azimuth);
  }
  SLAB_REFLECTED += k < 1;
  SLAB_TRANSMITTED += k > SLAB_LAYERS;
  if (collisions > SLAB_MAX_COLLISIONS)
    SLAB_MAX_COLLISIONS = collisions;
}
