// Emulates libcuda and libnvrtc, for machines without a GPU. It compiles CUDA
// source for the CPU, and runs a block's threads as coroutines. It tests abc's
// driver calls and the source's semantics, but not speed or a real GPU's behaviour.

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fstream>
#include <sstream>
#include <string>
#include <sys/mman.h>

namespace {

const char *PRELUDE = R"(
#include <stddef.h>
#include <ucontext.h>
extern "C" { float fmaf(float, float, float) noexcept, fminf(float, float) noexcept, fmaxf(float, float) noexcept, rintf(float) noexcept; }
extern "C" { double fma(double, double, double) noexcept, fmin(double, double) noexcept, fmax(double, double) noexcept, rint(double) noexcept, ceil(double) noexcept, floor(double) noexcept; }
#define __global__
#define __shared__ static
static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
template <class T> T atomicAdd(T *destination, T increment) { return (*destination += increment) - increment; }
template <class T> T atomicCAS(T *address, T expected, T next) { const T old = *address; return *address = old == expected ? next : old, old; }
namespace emulator {
ucontext_t scheduler, threads[1024];
char stacks[1024][1 << 15];
unsigned current, waiting;
void **arguments;
template <class... Types> void call(void (*kernel)(Types...)) {
  void **next = arguments;
  struct Call { Call(void (*kernel)(Types...), Types... values) { kernel(values...); } };
  Call{kernel, *(Types *)*next++...};
}
void run_block(void (*thread)()) {
  const unsigned count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned i = 0; i < count; i++) {
    getcontext(&threads[i]);
    threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    threads[i].uc_link = &scheduler;
    makecontext(&threads[i], thread, 0);
  }
  do {
    for (current = waiting = 0; current < count; current++) {
      threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y, current / blockDim.x / blockDim.y};
      swapcontext(&scheduler, &threads[current]);
    }
    if (waiting && waiting != count) __builtin_trap();
  } while (waiting);
}
}
void __syncthreads() { emulator::waiting++; swapcontext(&emulator::threads[emulator::current], &emulator::scheduler); }
)";

const char *POSTLUDE = R"(
extern "C" void launch(const unsigned *sizes, void **arguments) {
  gridDim = {sizes[0], sizes[1], sizes[2]}, blockDim = {sizes[3], sizes[4], sizes[5]};
  emulator::arguments = arguments;
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
        emulator::run_block([] { emulator::call(KERNEL); });
}
)";

struct Program {
  std::string source, kernel, log, library;
};

const int INVALID_VALUE = 1, INVALID_CONTEXT = 201;
thread_local void *context;
int launched_block_count;

int check_context() { return context ? 0 : INVALID_CONTEXT; }
template <class T, class U> int store_result(T *destination, U value) {
  return *destination = value, 0;
}
int store_text(char *destination, const std::string &text) {
  return strcpy(destination, text.c_str()), 0;
}

} // namespace

extern "C" {

int nvrtcVersion(int *major, int *minor) {
  return store_result(major, 12) + store_result(minor, 0);
}
int nvrtcGetNumSupportedArchs(int *count) { return store_result(count, 1); }
int nvrtcGetSupportedArchs(int *architectures) { return store_result(architectures, 80); }
int nvrtcCreateProgram(Program **program, const char *source) {
  return store_result(program, new Program{source});
}
int nvrtcDestroyProgram(Program **program) { return delete *program, 0; }
int nvrtcAddNameExpression(Program *program, const char *name) {
  return store_result(&program->kernel, name);
}
int nvrtcGetLoweredName(Program *, const char *, const char **name) {
  return store_result(name, "launch");
}
int nvrtcGetProgramLogSize(Program *program, size_t *size) {
  return store_result(size, program->log.size() + 1);
}
int nvrtcGetProgramLog(Program *program, char *log) { return store_text(log, program->log); }
int nvrtcGetCUBINSize(Program *program, size_t *size) {
  return store_result(size, program->library.size() + 1);
}
int nvrtcGetCUBIN(Program *program, char *image) { return store_text(image, program->library); }

int nvrtcCompileProgram(Program *program) {
  std::string directory = SCRATCH "/XXXXXX";
  mkdtemp(directory.data());
  std::ofstream(directory + "/a.cpp")
      << PRELUDE << program->source << "\n#define KERNEL " << program->kernel << POSTLUDE;
  const std::string command = "cd '" + directory +
                              "' && clang++-22 -w -shared -fPIC -fsanitize=alignment,bounds "
                              "-fsanitize-trap=all a.cpp 2>log";
  const int status = system(command.c_str());
  std::stringstream log;
  log << std::ifstream(directory + "/log").rdbuf();
  program->log = log.str(), program->library = directory + "/a.out";
  return status != 0;
}

int cuInit() { return 0; }
int cuDriverGetVersion(int *version) { return store_result(version, 12000); }
int cuGetErrorString(int, const char **text) { return store_result(text, "emulated error"); }
int cuDeviceGetCount(int *count) { return store_result(count, 1); }
int cuDeviceGet(int *device, int index) { return store_result(device, index); }
int cuDeviceGetName(char *name) { return store_text(name, "emulator"); }
int cuDeviceTotalMem_v2(size_t *bytes) { return store_result(bytes, 16 << 20); }
int cuDeviceGetAttribute(int *value, int attribute) {
  enum { THREADS = 1, SHARED = 8, PROCESSORS = 16, MAJOR = 75, MINOR = 76, MAPPINGS = 102 };
  switch (attribute) {
  case THREADS:
    return store_result(value, 1024);
  case SHARED:
    return store_result(value, 48 << 10);
  case PROCESSORS:
    return store_result(value, 100);
  case MAJOR:
    return store_result(value, 8);
  case MINOR:
    return store_result(value, 0);
  case MAPPINGS:
    return store_result(value, 1);
  default:
    return INVALID_VALUE;
  }
}
int cuDevicePrimaryCtxRetain(void **primary) {
  return store_result(primary, &launched_block_count);
}
int cuDevicePrimaryCtxRelease_v2() { return 0; }
int cuCtxSetCurrent(void *current) { return store_result(&context, current); }
int cuCtxSynchronize() { return check_context(); }

int cuMemAlloc_v2(void **memory, size_t size) {
  return posix_memalign(memory, 256, size) + check_context();
}
int cuMemFree_v2(void *memory) { return free(memory), check_context(); }
int cuMemAddressReserve(void **address, size_t size) {
  *address = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return *address == MAP_FAILED;
}
int cuMemAddressFree(void *address, size_t size) { return munmap(address, size); }
int cuMemCreate(size_t *handle, size_t size) {
  return store_result(handle, size) + (size % (2 << 20) ? INVALID_VALUE : 0);
}
int cuMemRelease() { return 0; }
int cuMemMap(void *, size_t size, size_t, size_t handle) { return size != handle; }
int cuMemUnmap(void *address, size_t size) { return mprotect(address, size, PROT_NONE); }
int cuMemSetAccess(void *address, size_t size) {
  return mprotect(address, size, PROT_READ | PROT_WRITE);
}
int cuMemcpyHtoD_v2(void *destination, void *source, size_t size) {
  return memcpy(destination, source, size), check_context();
}
int cuMemcpyDtoH_v2(void *destination, void *source, size_t size) {
  return memcpy(destination, source, size), check_context();
}

// The event clock advances by one millisecond for each launched block.
int cuEventCreate(int **event) { return store_result(event, new int) + check_context(); }
int cuEventDestroy_v2(int *event) { return delete event, 0; }
int cuEventRecord(int *event) {
  return store_result(event, launched_block_count) + check_context();
}
int cuEventElapsedTime(float *time, int *start, int *end) {
  return store_result(time, *end - *start);
}

int cuModuleLoadData(void **module, const char *path) {
  return store_result(module, dlopen(path, RTLD_NOW)) + check_context();
}
int cuModuleUnload(void *module) { return dlclose(module); }
int cuModuleGetFunction(void **function, void *module, const char *name) {
  return store_result(function, dlsym(module, name));
}
int cuLaunchKernel(void (*launch)(const unsigned *, void **), unsigned gx, unsigned gy, unsigned gz,
                   unsigned bx, unsigned by, unsigned bz, unsigned, void *, void **arguments) {
  if (bx * by * bz > 1024 || gy > 65535 || gz > 65535)
    return INVALID_VALUE;
  const unsigned sizes[] = {gx, gy, gz, bx, by, bz};
  std::ofstream(SCRATCH "/last-block") << bx << "x" << by;
  launch(sizes, arguments);
  launched_block_count += gx * gy * gz;
  return check_context();
}
}
