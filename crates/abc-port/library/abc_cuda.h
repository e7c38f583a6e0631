// Emulates a subset of the CUDA runtime on CPU threads, for C++17 without nvcc.
//
// Each worker thread runs one block at a time. The block's first CUDA thread runs as a coroutine.
// If it reaches a barrier, the other CUDA threads run as coroutines too, round-robin; otherwise
// they are plain calls. ABC_THREADS sets the number of workers.
#ifndef ABC_CUDA_H
#define ABC_CUDA_H

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define ABC_ON_THREADS
#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
inline thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation = 2, cudaErrorInvalidConfiguration = 9 };
enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};
typedef void *cudaStream_t;

namespace abc_cuda {

constexpr size_t STACK_SIZE = 1 << 20;
inline cudaError_t last_error;
// The index of the calling worker thread.
inline thread_local unsigned worker;

// The number of worker threads.
inline unsigned workers() {
  cpu_set_t cpu_set;
  const char *requested = getenv("ABC_THREADS");
  if (requested && atoi(requested) > 0)
    return atoi(requested) < CPU_SETSIZE ? atoi(requested) : CPU_SETSIZE;
  return sched_getaffinity(0, sizeof cpu_set, &cpu_set) == 0 ? CPU_COUNT(&cpu_set) : 1;
}

struct Grid {
  dim3 blocks, threads;
  void (*kernel)(void *);
  void *arguments;
  size_t next_block = 0;
  unsigned next_worker = 0;
};

struct Block {
  Grid *grid;
  char *stacks;
  ucontext_t scheduler, *thread;
  bool is_waiting;
};
inline thread_local Block block;

inline size_t get_volume(dim3 size) { return (size_t)size.x * size.y * size.z; }
inline dim3 unravel_index(size_t index, dim3 size) {
  return dim3(index % size.x, index / size.x % size.y, index / size.x / size.y);
}

// Runs a CUDA thread to its next barrier. Returns false if it finished instead.
inline bool resume_thread(size_t index, bool is_new) {
  threadIdx = unravel_index(index, blockDim);
  block.thread = (ucontext_t *)(block.stacks + (index + 1) * STACK_SIZE) - 1;
  if (is_new) {
    getcontext(block.thread);
    block.thread->uc_stack = {block.stacks + index * STACK_SIZE, 0,
                              STACK_SIZE - sizeof(ucontext_t)};
    block.thread->uc_link = &block.scheduler;
    makecontext(block.thread, [] { block.grid->kernel(block.grid->arguments); }, 0);
  }
  block.is_waiting = false;
  swapcontext(&block.scheduler, block.thread);
  block.thread = nullptr;
  return block.is_waiting;
}

inline void run_block(size_t thread_count) {
  bool is_at_barrier[1024] = {resume_thread(0, true)};
  const bool has_barriers = is_at_barrier[0];
  for (size_t index = 1; index < thread_count; index++)
    if (has_barriers)
      is_at_barrier[index] = resume_thread(index, true);
    else
      threadIdx = unravel_index(index, blockDim), block.grid->kernel(block.grid->arguments);
  for (bool has_waiting_thread = has_barriers; has_waiting_thread;) {
    has_waiting_thread = false;
    for (size_t index = 0; index < thread_count; index++)
      has_waiting_thread |= is_at_barrier[index] =
          is_at_barrier[index] && resume_thread(index, false);
  }
}

inline void *run_worker(void *grid_pointer) {
  Grid *grid = block.grid = (Grid *)grid_pointer;
  const size_t thread_count = get_volume(blockDim = grid->threads),
               block_count = get_volume(gridDim = grid->blocks);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
  block.stacks =
      (char *)mmap(nullptr, thread_count * STACK_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (block.stacks == MAP_FAILED)
    perror("abc: cannot allocate the stacks of a thread block"), abort();
  worker = __atomic_fetch_add(&grid->next_worker, 1, __ATOMIC_RELAXED);
  for (size_t next;
       (next = __atomic_fetch_add(&grid->next_block, 1, __ATOMIC_RELAXED)) < block_count;)
    blockIdx = unravel_index(next, gridDim), run_block(thread_count);
  munmap(block.stacks, thread_count * STACK_SIZE);
  return nullptr;
}

inline void run_grid(Grid grid) {
  if (!get_volume(grid.blocks) || !get_volume(grid.threads) || get_volume(grid.threads) > 1024)
    return void(last_error = cudaErrorInvalidConfiguration);
  pthread_t spawned_threads[CPU_SETSIZE];
  size_t thread_count = 0;
  while (thread_count + 1 < get_volume(grid.blocks) && thread_count + 1 < workers() &&
         pthread_create(&spawned_threads[thread_count], nullptr, run_worker, &grid) == 0)
    thread_count++;
  run_worker(&grid);
  while (thread_count)
    pthread_join(spawned_threads[--thread_count], nullptr);
}

template <class Kernel>
auto launch(Kernel kernel, dim3 blocks, dim3 threads, size_t = 0, cudaStream_t = nullptr) {
  return [=](auto... arguments) {
    auto call = [&] { kernel(arguments...); };
    run_grid({blocks, threads, [](void *closure) { (*(decltype(call) *)closure)(); }, &call});
  };
}

template <class T, class Update> T update_atomically(T *address, Update update) {
  T old, desired;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do
    desired = update(old);
  while (
      !__atomic_compare_exchange(address, &old, &desired, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return old;
}

} // namespace abc_cuda

// ABC_LAUNCH((kernel), blocks, threads)(arguments) replaces kernel<<<blocks, threads>>>(arguments).
#define ABC_UNWRAP(...) __VA_ARGS__
#define ABC_LAUNCH(kernel, ...)                                                                    \
  abc_cuda::launch([](auto... abc_arguments) { ABC_UNWRAP kernel(abc_arguments...); }, __VA_ARGS__)

inline void __syncthreads() {
  if (!abc_cuda::block.thread)
    fputs("abc: divergent __syncthreads: the block's first thread did not call it\n", stderr),
        abort();
  abc_cuda::block.is_waiting = true;
  swapcontext(abc_cuda::block.thread, &abc_cuda::block.scheduler);
}
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

#define ABC_ATOMIC(name, result)                                                                   \
  template <class T> T name(T *address, decltype(+*address) value) {                               \
    return abc_cuda::update_atomically(address, [=](T old) { return result; });                    \
  }
ABC_ATOMIC(atomicAdd, old + value)
ABC_ATOMIC(atomicSub, old - value)
ABC_ATOMIC(atomicExch, value)
ABC_ATOMIC(atomicMax, old > value ? old : value)
ABC_ATOMIC(atomicMin, old < value ? old : value)
ABC_ATOMIC(atomicAnd, value &old)
ABC_ATOMIC(atomicOr, old | value)
template <class T>
T atomicCAS(T *address, decltype(+*address) expected, decltype(+*address) value) {
  return abc_cuda::update_atomically(address, [=](T old) { return old == expected ? value : old; });
}
template <class T, class U> auto max(T a, U b) { return a > b ? a : b; }
template <class T, class U> auto min(T a, U b) { return a < b ? a : b; }

// Fills the memory with a poison value, so that a missing host-to-device copy changes the results.
template <class T> cudaError_t cudaMalloc(T **memory, size_t size) {
  if (posix_memalign((void **)memory, 256, size))
    return abc_cuda::last_error = cudaErrorMemoryAllocation;
  return memset((void *)*memory, 0x7f, size), cudaSuccess;
}
template <class T> cudaError_t cudaMallocManaged(T **memory, size_t size) {
  return cudaMalloc(memory, size);
}
inline cudaError_t cudaFree(void *memory) { return free(memory), cudaSuccess; }
inline cudaError_t cudaMemset(void *memory, int byte, size_t size) {
  return memset(memory, byte, size), cudaSuccess;
}
inline cudaError_t cudaMemcpy(void *to, const void *from, size_t size, cudaMemcpyKind) {
  return memcpy(to, from, size), cudaSuccess;
}
template <class T>
cudaError_t cudaMemcpyToSymbol(T &symbol, const void *from, size_t size, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpy((char *)&symbol + offset, from, size, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void *to, T &symbol, size_t size, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return cudaMemcpy(to, (char *)&symbol + offset, size, kind);
}
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaPeekAtLastError() { return abc_cuda::last_error; }
inline cudaError_t cudaGetLastError() {
  const cudaError_t error = abc_cuda::last_error;
  return abc_cuda::last_error = cudaSuccess, error;
}
inline const char *cudaGetErrorString(cudaError_t error) {
  return !error                               ? "no error"
         : error == cudaErrorMemoryAllocation ? "out of memory"
                                              : "invalid configuration argument";
}

#endif
