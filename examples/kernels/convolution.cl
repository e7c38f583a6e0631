// Convolves an already padded image with a SIZE by SIZE filter.

#define PITCH (WIDTH + SIZE - 1)

__kernel void reference(__global float *out, __global const float *in,
                        __global const float *filter) {
  const int x = get_global_id(0), y = get_global_id(1);
  float sum = 0;
  for (int tap = 0; tap < SIZE * SIZE; tap++)
    sum += in[(y + tap / SIZE) * PITCH + x + tap % SIZE] * filter[tap];
  out[y * WIDTH + x] = sum;
}

#if UNROLL
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

// Each thread computes ROWS by COLUMNS output pixels.
__kernel void convolution(__global float *restrict out,
                          __global const float *restrict in,
                          __global const float *restrict filter) {
  const int x = get_local_id(0) * COLUMNS, y = get_local_id(1) * ROWS;
  const int left = get_group_id(0) * BLOCK_X * COLUMNS;
  const int top = get_group_id(1) * BLOCK_Y * ROWS;
#if TILE
  __local float tile[BLOCK_Y * ROWS + SIZE - 1][BLOCK_X * COLUMNS + SIZE - 1];
  for (int r = get_local_id(1); r < BLOCK_Y * ROWS + SIZE - 1; r += BLOCK_Y)
    for (int c = get_local_id(0); c < BLOCK_X * COLUMNS + SIZE - 1;
         c += BLOCK_X)
      tile[r][c] = in[(top + r) * PITCH + left + c];
  barrier(CLK_LOCAL_MEM_FENCE);
#define PIXEL(r, c) tile[r][c]
#else
#define PIXEL(r, c) in[(top + r) * PITCH + left + c]
#endif
  float sums[ROWS * COLUMNS] = {0};
  UNROLLED for (int k = 0; k < SIZE; k++) {
    UNROLLED for (int l = 0; l < SIZE; l++) {
#pragma unroll
      for (int i = 0; i < ROWS * COLUMNS; i++)
        sums[i] += PIXEL(y + i / COLUMNS + k, x + i % COLUMNS + l) *
                   filter[k * SIZE + l];
    }
  }
#pragma unroll
  for (int i = 0; i < ROWS * COLUMNS; i++)
    out[(top + y + i / COLUMNS) * WIDTH + left + x + i % COLUMNS] = sums[i];
}
