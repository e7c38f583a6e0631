// The agent is linked into every instrumented program. It reports events to abc over a socket and
// blocks until abc resumes it; meanwhile abc reads and writes the program's memory directly. It
// knows nothing about Fortran types. The enums must match those in protocol.rs.

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum Event { EVENT_START, EVENT_ENTER, EVENT_LEAVE, EVENT_CHECKPOINT, EVENT_EXIT, EVENT_REPLY };
enum Command {
  COMMAND_RESUME,
  COMMAND_INVOKE,
  COMMAND_MAP_ARENA,
  COMMAND_FIND_ALLOCATION_END,
  COMMAND_TRACK_ALLOCATIONS,
  COMMAND_MAKE_DETERMINISTIC,
  COMMAND_EXIT
};
enum { SOCKET_FD = 199 };

typedef uint64_t Word;
typedef struct {
  Word address, size, sequence_number;
} Allocation;

int __real_main(int, char **, char **), __real_isatty(int);
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
void __real_free(void *);

static _Thread_local bool is_main_thread;
static pid_t main_process_id;
static Word stack_top, arena, arena_size, active_call_count;
static bool tracks_allocations, is_deterministic;

// An open-addressing hash table, keyed by address. Freed allocations are not removed: of those that
// contain an address, the most recent is the live one.
static Allocation *allocations;
static Word capacity, allocation_count, last_sequence_number;
static atomic_flag table_lock;

static void insert_allocation(Allocation allocation) {
  Word index = allocation.address * 0x9e3779b97f4a7c15 >> 24;
  while (allocations[index &= capacity - 1].address &&
         allocations[index].address != allocation.address)
    index++;
  allocation_count += !allocations[index].address;
  allocations[index] = allocation;
}

static void grow_table(void) {
  Allocation *old_table = allocations;
  const Word old_capacity = capacity;
  capacity = capacity ? 2 * capacity : 1024;
  allocation_count = 0;
  if (!(allocations = __real_calloc(capacity, sizeof *allocations)))
    abort();
  for (Word index = 0; index < old_capacity; index++)
    if (old_table[index].address)
      insert_allocation(old_table[index]);
  __real_free(old_table);
}

// Returns `pointer`.
static void *track_allocation(void *pointer, size_t size) {
  if (!tracks_allocations || !pointer)
    return pointer;
  while (atomic_flag_test_and_set_explicit(&table_lock, memory_order_acquire))
    ;
  if (2 * allocation_count >= capacity)
    grow_table();
  insert_allocation((Allocation){(Word)pointer, size, ++last_sequence_number});
  atomic_flag_clear_explicit(&table_lock, memory_order_release);
  return pointer;
}

static bool is_in_arena(const void *pointer) { return (Word)pointer - arena < arena_size; }

// Zero-fills, so that elements that a routine leaves uninitialised do not compare unequal.
void *__wrap_malloc(size_t size) {
  const bool needs_zeros = is_deterministic || active_call_count;
  return track_allocation(needs_zeros ? __real_calloc(size, 1) : __real_malloc(size), size);
}

void *__wrap_calloc(size_t count, size_t size) {
  return track_allocation(__real_calloc(count, size), count * size);
}

// A replayed call's allocatable arrays are in the arena, which the C library does not own.
void *__wrap_realloc(void *pointer, size_t size) {
  if (!is_in_arena(pointer))
    return track_allocation(__real_realloc(pointer, size), size);
  const Word readable_size = arena + arena_size - (Word)pointer;
  void *copy = __wrap_malloc(size);
  return copy ? memcpy(copy, pointer, size < readable_size ? size : readable_size) : NULL;
}

void __wrap_free(void *pointer) {
  if (!is_in_arena(pointer))
    __real_free(pointer);
}

// flang's runtime line-buffers a terminal, which keeps its output in order with that of C's stdio.
int __wrap_isatty(int fd) { return (is_deterministic && fd == STDOUT_FILENO) || __real_isatty(fd); }

// Returns the end of the stack or heap allocation that contains `address`, or 0.
static Word find_allocation_end(Word address) {
  if (address > (Word)__builtin_frame_address(0) && address < stack_top)
    return stack_top;
  Allocation latest = {0};
  for (Word index = 0; index < capacity; index++) {
    const Allocation candidate = allocations[index];
    if (address - candidate.address < candidate.size &&
        candidate.sequence_number > latest.sequence_number)
      latest = candidate;
  }
  return latest.address + latest.size;
}

// Replaces the arena. Returns its address, or 0 on failure.
static Word map_arena(Word size) {
  munmap((void *)arena, arena_size);
  arena = (Word)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  arena_size = (void *)arena == MAP_FAILED ? 0 : size;
  return arena_size ? arena : 0;
}

typedef struct {
  Word event, payload[5];
} Message;

// Sends `message`, and then executes and answers abc's commands until COMMAND_RESUME.
static void report_event(Message message) {
  const int saved_errno = errno;
  for (;;) {
    Word command[3];
    ssize_t byte_count = send(SOCKET_FD, &message, sizeof message, MSG_NOSIGNAL);
    do
      byte_count = recv(SOCKET_FD, command, sizeof command, MSG_WAITALL);
    while (byte_count < 0 && errno == EINTR);
    if (byte_count != sizeof command)
      _exit(2);
    message.event = EVENT_REPLY;
    switch ((enum Command)command[0]) {
    case COMMAND_RESUME:
      errno = saved_errno;
      return;
    case COMMAND_INVOKE:
      ((void (*)(Word))command[1])(command[2]);
      break;
    case COMMAND_MAP_ARENA:
      message.payload[0] = map_arena(command[1]);
      break;
    case COMMAND_FIND_ALLOCATION_END:
      message.payload[0] = find_allocation_end(command[1]);
      break;
    case COMMAND_TRACK_ALLOCATIONS:
      tracks_allocations = true;
      break;
    case COMMAND_MAKE_DETERMINISTIC:
      is_deterministic = true;
      setvbuf(stdout, NULL, _IOLBF, 0);
      break;
    case COMMAND_EXIT:
      exit(0);
    }
  }
}

// Called by a routine's wrapper before a sampled call. Returns whether the call is captured: only
// the main thread's are, so on another thread the countdown is re-armed for the next call.
bool abc_port_enter(Word routine_index, void *frame, Word *countdown) {
  if (!is_main_thread) {
    *countdown = 1;
    return false;
  }
  active_call_count++;
  report_event((Message){EVENT_ENTER, {routine_index, (Word)frame}});
  return true;
}

void abc_port_leave(bool is_captured) {
  if (is_captured) {
    active_call_count--;
    report_event((Message){EVENT_LEAVE});
  }
}

// An `element_size` of 0 means that `array` is a Fortran descriptor.
static void report_checkpoint(const char *name, Word name_length, const void *array,
                              Word element_count, Word element_size) {
  if (!is_main_thread) {
    fputs("abc: abc_checkpoint can only be called on the main thread\n", stderr);
    abort();
  }
  report_event((Message){EVENT_CHECKPOINT,
                         {(Word)name, name_length, (Word)array, element_count, element_size}});
}

void abc_port_checkpoint(const char *name, const void *array, size_t count, size_t size) {
  report_checkpoint(name, strlen(name), array, count, size);
}

// Overrides the empty abc_checkpoint of abc_port.f90.
void _QMabc_portPabc_checkpoint(const char *name, const void *descriptor, size_t name_length) {
  report_checkpoint(name, name_length, descriptor, 0, 0);
}

// Forked children inherit this exit handler, and must not report.
static void report_exit(void) {
  if (getpid() == main_process_id)
    report_event((Message){EVENT_EXIT});
}

int __wrap_main(int argc, char **argv, char **envp) {
  is_main_thread = true;
  main_process_id = getpid();
  stack_top = (Word)__builtin_frame_address(0);
  fcntl(SOCKET_FD, F_SETFD, FD_CLOEXEC);
  atexit(report_exit);
  report_event((Message){EVENT_START});
  return __real_main(argc, argv, envp);
}
