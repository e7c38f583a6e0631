// The LAME encoder without assembly, intrinsics or the decoder.
#define STDC_HEADERS 1
#define HAVE_STDINT_H 1
#define HAVE_INTTYPES_H 1
#define HAVE_LIMITS_H 1
#define HAVE_ERRNO_H 1
#define HAVE_FCNTL_H 1
#define USE_FAST_LOG 1
#define NDEBUG 1
typedef float ieee754_float32_t;
typedef double ieee754_float64_t;
