// Process 1 of a sandbox: `supervisor REPORT PROGRAM ARG0 ARG...`.
//
// It runs the command and writes its wait status and resource usage to REPORT.
// Measured from outside, the times would include mounting and unmounting, and
// bwrap reports a signal as an exit status. REPORT is created before the command
// starts, so a missing REPORT means that the command can safely be retried.

#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long long read_microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static long long to_microseconds(struct timeval time) {
  return time.tv_sec * 1000000LL + time.tv_usec;
}

int main(int argument_count, char **arguments) {
  if (argument_count < 4)
    return 1;
  FILE *start_marker = fopen(arguments[1], "w");
  if (!start_marker || fclose(start_marker) != 0) {
    perror("abc supervisor");
    return 1;
  }
  const long long start = read_microseconds();
  const pid_t command = fork();
  if (command == 0) {
    execvp(arguments[2], arguments + 3);
    perror(arguments[2]);
    _exit(127);
  }
  int status;
  struct rusage usage;
  // Process 1 also reaps orphans.
  for (pid_t child = 0; child != command;)
    if ((child = wait4(-1, &status, 0, &usage)) < 0)
      break;
  const long long elapsed = read_microseconds() - start;
  FILE *report = command > 0 ? fopen(arguments[1], "w") : NULL;
  if (!report) {
    perror("abc supervisor");
    return 1;
  }
  fprintf(report, "%d %lld %lld %ld", status, elapsed,
          to_microseconds(usage.ru_utime) + to_microseconds(usage.ru_stime), usage.ru_maxrss);
  return fclose(report) != 0;
}
