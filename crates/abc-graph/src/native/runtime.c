// The runtime of a graph's library: a team of threads that all run the entry function, and
// synchronize at its barriers.

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <xmmintrin.h>

// A waiting thread spins SPIN_COUNT times and then yields YIELD_COUNT times. Between runs it then
// sleeps on the condition variable.
enum { SPIN_COUNT = 2000, YIELD_COUNT = 500 };
enum { MAX_THREAD_COUNT = 1024, HUGE_PAGE_BYTES = 2 << 20 };

struct team {
  long thread_count;
  void *arena;
  void *const *arrays;
  bool is_closing;
  // Written in every run, if the graph can fail.
  int status;
  // For the tuner: the accumulated seconds of each kernel class, and when the last kernel ended.
  double *kernel_times, last_timestamp;
  pthread_t *workers;
  pthread_mutex_t lock;
  pthread_cond_t run_started;
  atomic_long started_worker_count;
  _Alignas(64) atomic_uint run_count;
  _Alignas(64) atomic_uint arrival_count;
  _Alignas(64) atomic_uint barrier_generation;
};

static void call_entry(struct team *team, long thread);

// Returns false if the counter still equals `old` after the spinning and the yielding.
static bool spin_until_changed(atomic_uint *counter, unsigned old) {
  for (int attempt = 0; attempt < SPIN_COUNT + YIELD_COUNT; attempt++) {
    if (atomic_load_explicit(counter, memory_order_acquire) != old)
      return true;
    if (attempt < SPIN_COUNT)
      __builtin_ia32_pause();
    else
      sched_yield();
  }
  return false;
}

void abc_barrier(struct team *team) {
  if (team->thread_count == 1)
    return;
  unsigned generation = atomic_load_explicit(&team->barrier_generation, memory_order_relaxed);
  if (atomic_fetch_add(&team->arrival_count, 1) + 1 == team->thread_count) {
    atomic_store_explicit(&team->arrival_count, 0, memory_order_relaxed);
    atomic_store_explicit(&team->barrier_generation, generation + 1, memory_order_release);
  }
  while (!spin_until_changed(&team->barrier_generation, generation)) {
  }
}

static double read_clock(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

// Called after each kernel of an instrumented build. Adds the kernel's time to its class.
void abc_record_kernel_time(struct team *team, long thread, long class_index) {
  abc_barrier(team);
  if (thread == 0 && team->kernel_times) {
    double start = team->last_timestamp;
    team->last_timestamp = read_clock();
    team->kernel_times[class_index] += team->last_timestamp - start;
  }
}

// TensorFlow's kernels round to nearest, mask every exception, and flush denormals (FTZ and DAZ).
enum { KERNEL_MXCSR = 0x9fc0 };

static void run_kernels(struct team *team, long thread) {
  unsigned caller_mxcsr = _mm_getcsr();
  _mm_setcsr(KERNEL_MXCSR);
  call_entry(team, thread);
  _mm_setcsr(caller_mxcsr);
  abc_barrier(team);
}

static void *run_worker(void *argument) {
  struct team *team = argument;
  long thread = atomic_fetch_add(&team->started_worker_count, 1) + 1;
  for (unsigned completed_run_count = 0;; completed_run_count++) {
    if (!spin_until_changed(&team->run_count, completed_run_count)) {
      pthread_mutex_lock(&team->lock);
      while (atomic_load(&team->run_count) == completed_run_count)
        pthread_cond_wait(&team->run_started, &team->lock);
      pthread_mutex_unlock(&team->lock);
    }
    if (team->is_closing)
      return NULL;
    run_kernels(team, thread);
  }
}

static void wake_workers(struct team *team) {
  pthread_mutex_lock(&team->lock);
  atomic_fetch_add(&team->run_count, 1);
  pthread_cond_broadcast(&team->run_started);
  pthread_mutex_unlock(&team->lock);
}

static int team_run(struct team *team, void *const *arrays) {
  team->arrays = arrays;
  wake_workers(team);
  if (team->kernel_times) {
    team->last_timestamp = read_clock();
  }
  run_kernels(team, 0);
  return team->status;
}

static void team_close(struct team *team) {
  if (!team)
    return;
  team->is_closing = true;
  wake_workers(team);
  for (long worker = 0; worker < team->thread_count - 1; worker++)
    pthread_join(team->workers[worker], NULL);
  free(team->workers);
  free(team->arena);
  free(team);
}

// If a thread cannot be created, the team runs with fewer threads.
static struct team *team_open(int thread_count, size_t arena_size) {
  cpu_set_t cores;
  if (thread_count <= 0)
    thread_count = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
  if (thread_count > MAX_THREAD_COUNT)
    thread_count = MAX_THREAD_COUNT;
  struct team *team = aligned_alloc(_Alignof(struct team), sizeof *team);
  if (!team)
    return NULL;
  size_t alignment = arena_size > HUGE_PAGE_BYTES / 4 ? HUGE_PAGE_BYTES : 64,
         size = (arena_size / alignment + 1) * alignment;
  *team = (struct team){.thread_count = 1,
                        .arena = aligned_alloc(alignment, size),
                        .workers = calloc(thread_count, sizeof(pthread_t)),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .run_started = PTHREAD_COND_INITIALIZER};
  if (!team->arena || !team->workers) {
    team_close(team);
    return NULL;
  }
  if (alignment == HUGE_PAGE_BYTES)
    madvise(team->arena, size, MADV_HUGEPAGE);
  while (team->thread_count < thread_count &&
         pthread_create(&team->workers[team->thread_count - 1], NULL, run_worker, team) == 0)
    team->thread_count++;
  return team;
}

// MLIR's lowering of memref.copy calls memrefCopy for strided buffers.
struct unranked_memref {
  long rank;
  struct {
    char *allocated, *aligned;
    long offset, sizes_and_strides[];
  } *descriptor;
};

void memrefCopy(long element_size, struct unranked_memref *from, struct unranked_memref *to) {
  long rank = from->rank, count = 1;
  for (long axis = 0; axis < rank; axis++)
    count *= from->descriptor->sizes_and_strides[axis];
  for (long element = 0; element < count; element++) {
    long remaining_index = element, source = from->descriptor->offset,
         target = to->descriptor->offset;
    for (long axis = rank; axis--; remaining_index /= from->descriptor->sizes_and_strides[axis]) {
      source += remaining_index % from->descriptor->sizes_and_strides[axis] *
                from->descriptor->sizes_and_strides[rank + axis];
      target += remaining_index % from->descriptor->sizes_and_strides[axis] *
                to->descriptor->sizes_and_strides[rank + axis];
    }
    memcpy(to->descriptor->aligned + target * element_size,
           from->descriptor->aligned + source * element_size, element_size);
  }
}
