// Preloaded beside the fixed clock. Valkey 9 tells the time by the processor's own counter if
// /proc/cpuinfo says that it may, and would then not see the clock move.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

static void* open_with(const char* function, const char* path, const char* mode) {
  void* (*next)(const char*, const char*) = dlsym(RTLD_NEXT, function);
  return next(strcmp(path, "/proc/cpuinfo") == 0 ? "/dev/null" : path, mode);
}

void* fopen(const char* path, const char* mode) { return open_with("fopen", path, mode); }
void* fopen64(const char* path, const char* mode) { return open_with("fopen64", path, mode); }
