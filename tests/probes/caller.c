// Forks once and syncs a file five times, when it is given a line. For the fork and for the syncs,
// it prints the nanoseconds that they took, and those that it waited for a CPU around them. The
// tests link it in several ways.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long waited_ns(int schedstat) {
  char text[64] = "";
  if (pread(schedstat, text, sizeof(text) - 1, 0) <= 0) exit(1);
  return strtol(text + strcspn(text, " "), NULL, 10);
}

int main(int count, char** words) {
  const size_t size = 128 << 20;
  char* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int file = count > 1 ? open(words[1], O_WRONLY | O_CREAT, 0600) : -1;
  if (memory == MAP_FAILED || file < 0 || madvise(memory, size, MADV_NOHUGEPAGE) != 0) return 1;
  memset(memory, 1, size);
  const int schedstat = open("/proc/self/schedstat", O_RDONLY);
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  while (getchar() == '\n') {
    long waited = waited_ns(schedstat);
    long start = now_ns();
    if (fork() == 0) _exit(0);
    const long fork_ns = now_ns() - start;
    const long fork_waited_ns = waited_ns(schedstat) - waited;
    wait(NULL);
    long sync_ns = 0;
    long sync_waited_ns = 0;
    for (int i = 0; i < 5; ++i) {
      if (write(file, memory, 1 << 18) < 0) return 1;
      waited = waited_ns(schedstat);
      start = now_ns();
      if (fdatasync(file) != 0) return 1;
      sync_ns += now_ns() - start;
      sync_waited_ns += waited_ns(schedstat) - waited;
    }
    printf("%ld %ld %ld %ld\n", fork_ns, fork_waited_ns, sync_ns, sync_waited_ns);
  }
}
