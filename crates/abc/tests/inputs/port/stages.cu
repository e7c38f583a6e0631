// A standalone CUDA port of stages.f90. -DFAULTY_PASS=N injects a bug into pass N.
#include <cstdio>
#include <cuda_runtime.h>

#include "abc_port.h"

#ifndef FAULTY_PASS
#define FAULTY_PASS 0
#endif

template <int WIDTH> __global__ void draw_and_add(int pass, double *draws, double *sums) {
  __shared__ double partial[WIDTH];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  partial[threadIdx.x] = draws[i] = abc_random(7, i + (pass != FAULTY_PASS), pass);
  for (int half = WIDTH / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half)
      partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0)
    sums[blockIdx.x] = partial[0];
}

int main() {
  double draws[256], sums[4], *on_device;
  cudaMalloc(&on_device, sizeof draws + sizeof sums);
  for (int pass = 1; pass <= 3; pass++) {
    draw_and_add<64><<<4, 64>>>(pass, on_device, on_device + 256);
    cudaMemcpy(draws, on_device, sizeof draws, cudaMemcpyDeviceToHost);
    cudaMemcpy(sums, on_device + 256, sizeof sums, cudaMemcpyDeviceToHost);
    abc_checkpoint("sums", sums, 4);
    abc_checkpoint("draws", draws, 256);
  }
  printf("last %.16e\n", sums[3]);
}
