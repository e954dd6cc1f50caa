// Preloaded into both servers, so that they see the same time and it moves only when the test says.
// The file named by FIXED_CLOCK holds the Unix time in milliseconds.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

// An allocator may read the time before the file is mapped.
static const int64_t before_start = 1000;
static const volatile int64_t* now_ms = &before_start;

__attribute__((constructor)) static void map_clock(void) {
  const int file = open(getenv("FIXED_CLOCK"), O_RDONLY);
  now_ms = mmap(NULL, sizeof *now_ms, PROT_READ, MAP_SHARED, file, 0);
  if (now_ms == MAP_FAILED) abort();
  close(file);
}

int clock_gettime(clockid_t clock, struct timespec* out) {
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) {
    return (int)syscall(SYS_clock_gettime, clock, out);
  }
  const int64_t now = *now_ms;
  *out = (struct timespec){now / 1000, now % 1000 * 1000000};
  return 0;
}

int gettimeofday(struct timeval* out, void* zone) {
  const int64_t now = *now_ms;
  *out = (struct timeval){now / 1000, now % 1000 * 1000};
  if (zone != NULL) *(struct timezone*)zone = (struct timezone){0, 0};
  return 0;
}

time_t time(time_t* out) {
  const time_t now = *now_ms / 1000;
  if (out != NULL) *out = now;
  return now;
}

// Valkey reads the processor's own clock if this file says that it is steady.
FILE* fopen(const char* path, const char* mode) {
  FILE* (*real)(const char*, const char*) = dlsym(RTLD_NEXT, "fopen");
  return real(strcmp(path, "/proc/cpuinfo") == 0 ? "/dev/null" : path, mode);
}

FILE* fopen64(const char* path, const char* mode) { return fopen(path, mode); }
