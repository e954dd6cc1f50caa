// A process whose forks, writes and syncs are known, for the probes to be held to.
//
// It prints its pid. Then each line of standard input is "VERB [NUMBER [WORD]]", and is answered
// with a number: for what is timed, nanoseconds by the process's own clock. It allocates nothing as
// it goes, so that it copies few pages beyond those it is told to.

#include <fcntl.h>
#include <linux/mman.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>

namespace {

constexpr int64_t kPage = 4096;
constexpr int64_t kHugePage = 512 * kPage;

char* region = nullptr;
pid_t child = 0;

int64_t must(int64_t result) {
  if (result >= 0) return result;
  std::printf("failed: %s\n", std::strerror(errno));
  std::exit(1);
}

int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t map_region(int64_t pages, int advice) {
  const int64_t size = pages * kPage;
  const int64_t start = must(reinterpret_cast<int64_t>(
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
  region = reinterpret_cast<char*>((start + kHugePage - 1) / kHugePage * kHugePage);
  return must(madvise(region, size, advice));
}

int64_t read_pages(int64_t pages) {
  int64_t sum = 0;
  for (int64_t i = 0; i < pages; ++i) sum += static_cast<volatile char*>(region)[i * kPage];
  return sum;
}

[[gnu::noinline]] int64_t write_pages(int64_t count, int64_t stride) {
  const int64_t start = now_ns();
  for (int64_t i = 0; i < count; ++i) static_cast<volatile char*>(region)[i * stride] = 1;
  return now_ns() - start;
}

int64_t write_pages_by_kernel(int64_t pages) {
  const int zeros = must(open("/dev/zero", O_RDONLY));
  for (int64_t i = 0; i < pages; ++i) must(read(zeros, region + i * kPage, 1));
  return close(zeros);
}

int64_t collapse(int64_t huge_pages) {
  for (int64_t i = 0; i < huge_pages; ++i) {
    int result = 0;
    do {
      result = madvise(region + i * kHugePage, kHugePage, MADV_COLLAPSE);
    } while (result != 0 && errno == EAGAIN);
    must(result);
  }
  return 0;
}

// The child waits to be killed. A failure is answered with minus its errno.
int64_t fork_child() {
  const pid_t parent = getpid();
  const int64_t start = now_ns();
  child = fork();
  const int64_t duration = now_ns() - start;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) kill(getpid(), SIGKILL);  // The parent died before that took hold.
    pause();
  }
  return child < 0 ? -errno : duration;
}

int64_t reap(pid_t pid) {
  int status = 0;
  must(waitpid(pid, &status, 0));
  return status;
}

int64_t spawn_without_forking() {
  std::thread([] {}).join();
  std::array<char, 5> name{"true"};
  const std::array<char*, 2> arguments{name.data(), nullptr};
  pid_t pid = 0;
  must(-posix_spawnp(&pid, name.data(), nullptr, nullptr, arguments.data(), environ));
  return reap(pid);
}

int64_t open_descriptors(int64_t count) {
  const rlimit limit{rlim_t(count + 64), rlim_t(count + 64)};
  must(setrlimit(RLIMIT_NOFILE, &limit));
  // A fork is slowed most by distinct files, but they are slow to open by the hundred thousand.
  constexpr int64_t kDistinct = 20'000;
  int file = -1;
  for (int64_t i = 0; i < count; ++i) {
    file = must(i < kDistinct ? open("/dev/null", O_RDONLY) : dup(file));
  }
  return 0;
}

// Appends and then calls `sync`, `count` times. Returns the time in the writes if there is no sync.
int64_t append(int64_t count, const char* path, int (*sync)(int)) {
  static const std::array<char, 64 * kPage> kBlock{};
  const int file = must(open(path, O_WRONLY | O_CREAT | O_APPEND, 0600));
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    int64_t start = now_ns();
    must(write(file, kBlock.data(), kBlock.size()));
    if (sync != nullptr) {
      start = now_ns();
      must(sync(file));
    }
    total += now_ns() - start;
  }
  close(file);
  return total;
}

template <unsigned kFlags>
int sync_range(int file) {
  return sync_file_range(file, 0, 0, kFlags);
}

int64_t sync_again(int64_t count, const char* path) {
  const int file = must(open(path, O_WRONLY | O_CREAT, 0600));
  for (int64_t i = 0; i < count; ++i) must(sync_range<SYNC_FILE_RANGE_WAIT_AFTER>(file));
  return close(file);
}

int64_t sync_in_child(int64_t count, const char* path) {
  child = must(fork());
  if (child != 0) return reap(child);
  append(count, path, fsync);
  _exit(7);
}

int64_t spin(int64_t milliseconds) {
  const int64_t end = now_ns() + milliseconds * 1'000'000;
  while (now_ns() < end) {
  }
  return 0;
}

// Keeps to the first CPU that it may use.
int64_t pin() {
  cpu_set_t cpus;
  must(sched_getaffinity(0, sizeof(cpus), &cpus));
  int first = 0;
  while (!CPU_ISSET(first, &cpus)) ++first;
  CPU_ZERO(&cpus);
  CPU_SET(first, &cpus);
  return must(sched_setaffinity(0, sizeof(cpus), &cpus));
}

// The limit on processes does not bind root.
int64_t forbid_forks() {
  constexpr uid_t kNobody = 65534;
  const rlimit none{0, 0};
  must(setrlimit(RLIMIT_NPROC, &none));
  return must(setuid(kNobody));
}

int64_t obey(std::string_view verb, int64_t number, const char* word) {
  if (verb == "map") return map_region(number, MADV_NOHUGEPAGE);
  if (verb == "map_huge") return map_region(number * 512, MADV_HUGEPAGE);
  if (verb == "read") return read_pages(number);
  if (verb == "write") return write_pages(number, kPage);
  if (verb == "write_huge") return write_pages(number, kHugePage);
  if (verb == "write_alternate") return write_pages(number, 2 * kPage);
  if (verb == "write_by_kernel") return write_pages_by_kernel(number);
  if (verb == "collapse") return collapse(number);
  if (verb == "fork") return fork_child();
  if (verb == "child") return child;
  if (verb == "kill_child") return must(kill(child, SIGKILL)) + reap(child);
  if (verb == "spawn") return spawn_without_forking();
  if (verb == "open") return open_descriptors(number);
  if (verb == "append") return append(number, word, nullptr);
  if (verb == "fsync") return append(number, word, fsync);
  if (verb == "fdatasync") return append(number, word, fdatasync);
  if (verb == "start_range") return append(number, word, sync_range<SYNC_FILE_RANGE_WRITE>);
  if (verb == "await_range") {
    return append(number, word, sync_range<SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER>);
  }
  if (verb == "sync_again") return sync_again(number, word);
  if (verb == "fsync_in_child") return sync_in_child(number, word);
  if (verb == "fsync_in_thread") {
    std::thread([&] { append(number, word, fsync); }).join();
    return 0;
  }
  if (verb == "spin") return spin(number);
  if (verb == "pin") return pin();
  if (verb == "forbid_forks") return forbid_forks();
  errno = EINVAL;
  return must(-1);
}

}  // namespace

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::printf("%d\n", getpid());
  std::array<char, 512> line{};
  while (std::fgets(line.data(), line.size(), stdin) != nullptr) {
    const char* verb = std::strtok(line.data(), " \n");
    const char* number = std::strtok(nullptr, " \n");
    const char* word = std::strtok(nullptr, "\n");
    std::printf("%ld\n", obey(verb, number != nullptr ? std::strtol(number, nullptr, 10) : 0,
                              word != nullptr ? word : ""));
  }
}
