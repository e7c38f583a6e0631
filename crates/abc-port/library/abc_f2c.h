// f2c.h, with overrides where its results or calling conventions differ from flang's.
#ifndef ABC_F2C_H
#define ABC_F2C_H

#include <f2c.h>
#pragma comment(lib, "libf2c.a")

typedef long long longint;
// flang's hidden string lengths are 64-bit.
#define ftnlen long

// f2c evaluates these in double precision even for a REAL argument; flang does not.
#define ABC_REAL(name, x, ...)                                                                     \
  _Generic((x),                                                                                    \
      float: __builtin_##name##f(x, ##__VA_ARGS__),                                                \
      default: __builtin_##name(x, ##__VA_ARGS__))
#define sqrt(x) ABC_REAL(sqrt, x)
#define exp(x) ABC_REAL(exp, x)
#define log(x) ABC_REAL(log, x)
#define sin(x) ABC_REAL(sin, x)
#define cos(x) ABC_REAL(cos, x)
#define tan(x) ABC_REAL(tan, x)
#define asin(x) ABC_REAL(asin, x)
#define acos(x) ABC_REAL(acos, x)
#define atan(x) ABC_REAL(atan, x)
#define atan2(y, x) ABC_REAL(atan2, y, x)
#define sinh(x) ABC_REAL(sinh, x)
#define cosh(x) ABC_REAL(cosh, x)
#define tanh(x) ABC_REAL(tanh, x)
#define r_lg10(x) __builtin_log10f(*(x))
#define d_lg10(x) __builtin_log10(*(x))
#define r_sign(x, y) __builtin_copysignf(*(x), *(y))
#define d_sign(x, y) __builtin_copysign(*(x), *(y))
#define r_mod(x, y) __builtin_fmodf(*(x), *(y))
#define d_mod(x, y) __builtin_fmod(*(x), *(y))
#define r_int(x) __builtin_truncf(*(x))
#define r_nint(x) __builtin_roundf(*(x))
#define r_imag(z) ((z)->i)
#define pow_ri(x, n) __builtin_powif(*(x), *(n))
#define pow_di(x, n) __builtin_powi(*(x), *(n))
#define c_abs(z) __builtin_hypotf((z)->r, (z)->i)
#define z_abs(z) __builtin_hypot((z)->r, (z)->i)
#define ABC_C(z) (*(float _Complex *)(z))
#define ABC_Z(z) (*(double _Complex *)(z))
#define c_div(to, a, b) (ABC_C(to) = ABC_C(a) / ABC_C(b))
#define z_div(to, a, b) (ABC_Z(to) = ABC_Z(a) / ABC_Z(b))
#define c_sqrt(to, z) (ABC_C(to) = __builtin_csqrtf(ABC_C(z)))
#define z_sqrt(to, z) (ABC_Z(to) = __builtin_csqrt(ABC_Z(z)))

// Fortran 90's inquiry functions.
#define ABC_EPSILON(x) _Generic((x), float: __FLT_EPSILON__, default: __DBL_EPSILON__)
#define ABC_HUGE(x) _Generic((x), float: __FLT_MAX__, default: __DBL_MAX__)
#define ABC_TINY(x) _Generic((x), float: __FLT_MIN__, default: __DBL_MIN__)

// f2c's definitions treat signed zeros differently from flang's.
#undef abs
#undef max
#undef min
#undef dabs
#undef dmax
#undef dmin
#define abs(x)                                                                                     \
  _Generic((x), float: __builtin_fabsf(x), double: __builtin_fabs(x), default: (x) < 0 ? -(x) : (x))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define dabs(x) abs(x)
#define dmax(a, b) max(a, b)
#define dmin(a, b) min(a, b)

#endif
