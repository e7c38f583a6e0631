// Random numbers and checkpoints for a port in C or CUDA. abc_port.f90 is the Fortran equivalent.
#ifndef ABC_PORT_H
#define ABC_PORT_H

// Marks a function that is callable from both host and device code.
#ifdef __CUDACC__
#define ABC_ANYWHERE static inline __host__ __device__
#else
#define ABC_ANYWHERE static inline
#endif

// The random number stream of one item, such as a particle: abc_stream stream = {seed, item}.
typedef struct abc_stream {
  long long seed, item, drawn;
} abc_stream;

// Returns element `draw` (zero-based) of the item's stream, uniform on the open interval (0, 1).
// It uses the first 52 bits of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
ABC_ANYWHERE double abc_random(unsigned long long seed, unsigned long long item,
                               unsigned long long draw) {
  unsigned c0 = draw, c1 = draw >> 32, c2 = item, c3 = item >> 32, k0 = seed, k1 = seed >> 32;
  for (int round = 0; round < 10; round++, k0 += 0x9e3779b9, k1 += 0xbb67ae85) {
    const unsigned long long p0 = 0xd2511f53ull * c0, p1 = 0xcd9e8d57ull * c2;
    c0 = (p1 >> 32) ^ c1 ^ k0, c2 = (p0 >> 32) ^ c3 ^ k1, c1 = p1, c3 = p0;
  }
  return ((double)((long long)c0 << 20 | c1 >> 12) + 0.5) / 4503599627370496.0;
}

// Returns the stream's next number. Call it once per statement: evaluation order is unspecified.
ABC_ANYWHERE double abc_uniform(abc_stream *stream) {
  return abc_random(stream->seed, stream->item, stream->drawn++);
}

#ifndef __CUDACC_RTC__
#ifdef __cplusplus
extern "C"
#endif
    void abc_port_checkpoint(const char *name, const void *array, unsigned long count,
                             unsigned long size) __attribute__((weak));

// Under `abc port check`, compares `array`, which must be in host memory, with the Fortran
// checkpoint of the same name. Otherwise it does nothing.
#define abc_checkpoint(name, array, count)                                                         \
  (abc_port_checkpoint ? abc_port_checkpoint(name, array, count, sizeof *(array)) : (void)0)
#endif

#endif
