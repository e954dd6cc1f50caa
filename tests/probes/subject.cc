// A process whose forks, writes and syncs are known, for the probes to be held to.
//
// It prints its pid. Then each line of standard input is "VERB [NUMBER [WORD]]", and is answered
// with a number: for what is timed, nanoseconds by the process's own clock. It allocates nothing as
// it goes, so that it copies few pages beyond those it is told to. It waits for each line in epoll,
// so to the probes each is one turn of an event loop.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/mman.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csetjmp>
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
int epoll = -1;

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

// Past the C library's own function, and so past a uprobe.
int sync_directly(int file) { return static_cast<int>(syscall(SYS_fsync, file)); }

// The child waits for SIGUSR1.
int64_t sync_in_child(int64_t count, const char* path) {
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go, nullptr);
  child = must(fork());
  if (child != 0) return 0;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigwaitinfo(&go, nullptr);
  append(count, path, fsync);
  _exit(7);
}

// Leaves a sync by a signal's handler, so that it never passes the instruction after the call.
int64_t sync_without_return(const char* path) {
  static sigjmp_buf escape;
  const int file = must(open(path, O_WRONLY | O_CREAT, 0600));
  std::signal(SIGSYS, [](int) { siglongjmp(escape, 1); });
  std::array<sock_filter, 4> trap{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog filter{trap.size(), trap.data()};
  must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
  if (sigsetjmp(escape, 1) == 0) fsync(file);
  return close(file);
}

int64_t spin(int64_t milliseconds) {
  const int64_t end = now_ns() + milliseconds * 1'000'000;
  while (now_ns() < end) {
  }
  return 0;
}

// By the scheduler's own account.
int64_t waited_for_cpu_ns() {
  std::array<char, 96> text{};
  const int file = must(open("/proc/self/schedstat", O_RDONLY));
  must(read(file, text.data(), text.size() - 1));
  close(file);
  return std::strtol(std::strchr(text.data(), ' '), nullptr, 10);
}

// Spins until it has waited that long for a CPU, and returns the wait.
int64_t contend(int64_t milliseconds) {
  const int64_t before = waited_for_cpu_ns();
  int64_t waited = 0;
  while (waited < milliseconds * 1'000'000) {
    spin(20);
    waited = waited_for_cpu_ns() - before;
  }
  return waited;
}

int64_t sleep_for(int64_t milliseconds) {
  const int64_t start = now_ns();
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  return now_ns() - start;
}

// Works for that long, and comes back to its loop every 0.1 ms without sleeping.
int64_t work_in_slices(int64_t milliseconds) {
  epoll_event event{};
  for (int64_t slice = 0; slice < milliseconds * 10; ++slice) {
    for (const int64_t end = now_ns() + 100'000; now_ns() < end;) {
    }
    must(epoll_wait(epoll, &event, 1, 0));
  }
  return 0;
}

int64_t times_blocked() {
  rusage usage{};
  must(getrusage(RUSAGE_THREAD, &usage));
  return usage.ru_nvcsw;
}

// Gives a thread a loop of its own, in which it sleeps `count` times for that long. Returns how
// many of those blocked it: on a busy host, a short sleep can be over before it begins.
int64_t stall_in_thread(int64_t count, int64_t milliseconds) {
  int64_t blocked = 0;
  std::thread([&] {
    const int own = must(epoll_create1(0));
    epoll_event event{};
    for (int64_t i = 0; i < count; ++i) {
      epoll_wait(own, &event, 1, milliseconds);
      const int64_t before = times_blocked();
      sleep_for(milliseconds);
      blocked += times_blocked() > before ? 1 : 0;
    }
    epoll_wait(own, &event, 1, milliseconds);
    close(own);
  }).join();
  return blocked;
}

// The least time that 1,000 trivial system calls take, of `laps` tries.
int64_t time_calls(int64_t laps) {
  int64_t least = INT64_MAX;
  for (int64_t lap = 0; lap < laps; ++lap) {
    const int64_t start = now_ns();
    for (int i = 0; i < 1000; ++i) syscall(SYS_getppid);
    least = std::min(least, now_ns() - start);
  }
  return least;
}

// The same for 1,000 faults on fresh pages of the region.
int64_t time_faults(int64_t laps) {
  int64_t least = INT64_MAX;
  for (int64_t lap = 0; lap < laps; ++lap) {
    must(madvise(region, 1000 * kPage, MADV_DONTNEED));
    least = std::min(least, write_pages(1000, kPage));
  }
  return least;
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
  if (verb == "fsync_directly") return append(number, word, sync_directly);
  if (verb == "fsync_without_return") return sync_without_return(word);
  if (verb == "release_child") return must(kill(child, SIGUSR1)) + reap(child);
  if (verb == "fsync_in_child") return sync_in_child(number, word);
  if (verb == "fsync_in_thread") {
    std::thread([&] { append(number, word, fsync); }).join();
    return 0;
  }
  if (verb == "spin") return spin(number);
  if (verb == "contend") return contend(number);
  if (verb == "sleep") return sleep_for(number);
  if (verb == "slices") return work_in_slices(number);
  if (verb == "stall_in_thread") return stall_in_thread(number, std::strtol(word, nullptr, 10));
  if (verb == "time_calls") return time_calls(number);
  if (verb == "time_faults") return time_faults(number);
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
  epoll = must(epoll_create1(EPOLL_CLOEXEC));
  epoll_event input{.events = EPOLLIN};
  must(epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &input));
  while (true) {
    if (epoll_wait(epoll, &input, 1, 20) != 1) continue;
    if (std::fgets(line.data(), line.size(), stdin) == nullptr) return 0;
    const char* verb = std::strtok(line.data(), " \n");
    const char* number = std::strtok(nullptr, " \n");
    const char* word = std::strtok(nullptr, "\n");
    std::printf("%ld\n", obey(verb, number != nullptr ? std::strtol(number, nullptr, 10) : 0,
                              word != nullptr ? word : ""));
  }
}
