// Transposes a matrix of N rows and columns.

__global__ void reference(float *out, const float *in) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
  out[x * N + y] = in[y * N + x];
}

// A block of TILE by ROWS threads moves one tile. PAD avoids bank conflicts.
__global__ void transpose(float *out, const float *in) {
  __shared__ float tile[TILE][TILE + PAD];
  const int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  for (int row = threadIdx.y; row < TILE; row += ROWS)
    tile[row][threadIdx.x] = in[(top + row) * N + left + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < TILE; row += ROWS)
    out[(left + row) * N + top + threadIdx.x] = tile[threadIdx.x][row];
}
