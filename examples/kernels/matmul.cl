// c = a · b, for square matrices of N rows.

__kernel void reference(__global float *c, __global const float *a,
                        __global const float *b) {
  const int column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int k = 0; k < N; k++)
    sum += a[row * N + k] * b[k * N + column];
  c[row * N + column] = sum;
}

#define CONCAT_TOKENS(a, b) a##b
#define CONCAT(a, b) CONCAT_TOKENS(a, b)

#if LANES == 1
#define FloatN float
#define LOAD(address) (*(address))
#define STORE(value, address) (*(address) = (value))
#else
#define FloatN CONCAT(float, LANES)
#define LOAD(address) CONCAT(vload, LANES)(0, address)
#define STORE(value, address) CONCAT(vstore, LANES)(value, 0, address)
#endif

// Each thread computes ROWS rows of VECTORS vectors.
__kernel void matmul(__global float *restrict c,
                     __global const float *restrict a,
                     __global const float *restrict b) {
  const int column = get_global_id(0) * VECTORS * LANES;
  const int row = get_global_id(1) * ROWS;
  FloatN sums[ROWS * VECTORS];
#pragma unroll
  for (int i = 0; i < ROWS * VECTORS; i++)
    sums[i] = 0.0f;
  for (int k = 0; k < N; k++) {
#pragma unroll
    for (int i = 0; i < ROWS * VECTORS; i++)
      sums[i] += LOAD(b + k * N + column + i % VECTORS * LANES) *
                 a[(row + i / VECTORS) * N + k];
  }
#pragma unroll
  for (int i = 0; i < ROWS * VECTORS; i++)
    STORE(sums[i], c + (row + i / VECTORS) * N + column + i % VECTORS * LANES);
}
