// A preloaded library that records which functions are executed, without recompiling the program.
// It writes an int3 over each function's first byte, and restores the byte at the first call.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INT3_OPCODE = 0xcc, PAGE_BYTES = 4096 };

// A shared mapping of the file that coverage.rs writes, sorted by address.
static struct Breakpoint {
  uint64_t address;
  uint32_t was_hit, original_byte;
} *breakpoints;
static size_t breakpoint_count;

// Adds the executable's load bias.
static uint8_t *get_runtime_address(const struct Breakpoint *breakpoint) {
  return (uint8_t *)(_r_debug.r_map->l_addr + breakpoint->address);
}

static int compare_address(const void *key, const void *breakpoint) {
  const uint8_t *address = key, *other = get_runtime_address(breakpoint);
  return (address > other) - (address < other);
}

static void handle_trap(int signal_number, siginfo_t *info, void *context) {
  // The instruction pointer is past the int3. Moving it back executes the restored instruction.
  greg_t *instruction_pointer = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  --*instruction_pointer;
  struct Breakpoint *breakpoint = bsearch((void *)*instruction_pointer, breakpoints,
                                          breakpoint_count, sizeof *breakpoints, compare_address);
  if (!breakpoint)
    abort();
  *get_runtime_address(breakpoint) = breakpoint->original_byte;
  breakpoint->was_hit = 1;
}

__attribute__((constructor)) static void set_breakpoints(void) {
  int file = open(getenv("ABC_COVERAGE_FILE"), O_RDWR);
  breakpoint_count = lseek(file, 0, SEEK_END) / sizeof *breakpoints;
  breakpoints =
      mmap(0, breakpoint_count * sizeof *breakpoints, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  // The addresses are meaningless in a child program.
  unsetenv("LD_PRELOAD");
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = handle_trap, .sa_flags = SA_SIGINFO}, 0);
  for (size_t index = 0; index < breakpoint_count; index++) {
    uint8_t *code = get_runtime_address(&breakpoints[index]);
    mprotect(code - (uintptr_t)code % PAGE_BYTES, 1, PROT_READ | PROT_WRITE | PROT_EXEC);
    breakpoints[index].original_byte = *code;
    *code = INT3_OPCODE;
  }
}
