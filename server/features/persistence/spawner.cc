#include "server/features/persistence/spawner.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/fork_memory.h"
#include "common/kernel.h"
#include "server/formats/io/file_system.h"

namespace cowbell {
namespace {

// The one page that parent and child share.
struct SharedProgress {
  std::atomic<uint64_t> reports;
  std::atomic<uint64_t> keys;
  std::atomic<uint64_t> extra_bytes;
  std::atomic<uint64_t> peak_extra_bytes;
  std::atomic<int64_t> next_measurement_us;
  pid_t parent;
  int64_t held_at_fork;
  int error_code;
  std::array<char, 1024> error;
};

std::string read_process_file(pid_t pid, const char* name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

void measure_extra_memory(SharedProgress& shared, pid_t child) {
  const ReadingCost cost;
  const std::string rollup = read_process_file(child, "smaps_rollup");
  const std::optional<int64_t> parent = held_bytes(read_process_file(shared.parent, "status"));
  const std::optional<int64_t> own = unshared_bytes(read_process_file(child, "status"), rollup);
  shared.next_measurement_us = SystemClock().monotonic_us() + cost.pause_us();
  if (!parent || !own) return;
  const uint64_t extra = std::max<int64_t>(*parent + *own - shared.held_at_fork, 0);
  shared.extra_bytes = extra;
  shared.peak_extra_bytes = std::max<uint64_t>(shared.peak_extra_bytes, extra);
}

class ForkedRunner final : public SnapshotRunner {
 public:
  explicit ForkedRunner(SharedProgress& shared) : shared_(shared) {}

  void report(uint64_t keys) override {
    shared_.keys.store(keys, std::memory_order_relaxed);
    shared_.reports.store(++reports_, std::memory_order_relaxed);
    if (clock_.monotonic_us() >= shared_.next_measurement_us) measure();
  }
  void give_back(const char* start, size_t size) override {
    // The peak is often just before the first pages go back.
    if (!std::exchange(gave_back_, true)) measure();
    madvise(const_cast<char*>(start), size, MADV_DONTNEED);
  }
  void measure() { measure_extra_memory(shared_, getpid()); }

 private:
  SharedProgress& shared_;
  SystemClock clock_;
  uint64_t reports_ = 0;
  bool gave_back_ = false;
};

// A client or a listener that the child held open would outlive the parent's close of it.
void close_descriptors_but(std::span<const int> kept) {
  std::vector<int> sorted(kept.begin(), kept.end());
  std::sort(sorted.begin(), sorted.end());
  sorted.push_back(INT32_MAX);
  int first = STDERR_FILENO + 1;
  for (const int descriptor : sorted) {
    if (first < descriptor && close_range(first, descriptor - 1, 0) != 0) {
      // Before Linux 5.9.
      const auto end = std::min<int64_t>(descriptor, sysconf(_SC_OPEN_MAX));
      for (int number = first; number < end; ++number) close(number);
    }
    if (descriptor != INT32_MAX) first = std::max(first, descriptor + 1);
  }
}

// As ps and top show it. The title takes the place of the arguments.
void set_title(ChildKind kind) {
  constexpr std::array<const char*, 3> kTitles{"cowbell-rdb-bgsave", "cowbell-aof-rewrite",
                                               "cowbell-rdb-to-slaves"};
  const char* title = kTitles[static_cast<size_t>(kind)];
  prctl(PR_SET_NAME, title);
  const size_t room = read_file("/proc/self/cmdline").value_or("").size();
  if (room == 0) return;
  std::memset(program_invocation_name, 0, room);
  std::string_view(title).copy(program_invocation_name, room - 1);
}

[[noreturn]] void live_as_child(ChildKind kind, std::span<const int> kept, const ChildJob& job,
                                SharedProgress& shared) noexcept {
  close_descriptors_but(kept);
  // An orphan could rename its file over one that a restarted server has saved since.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != shared.parent) _exit(1);
  for (const int number : {SIGTERM, SIGINT}) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  set_title(kind);
  // If the kernel must kill for memory, let it be the child.
  if (const Descriptor score{open("/proc/self/oom_score_adj", O_WRONLY)}) {
    DescriptorSink(score.get()).write("1000");
  }

  ForkedRunner runner(shared);
  const Status done = job(runner);
  runner.measure();
  if (!done) {
    done.error().message.copy(shared.error.data(), shared.error.size() - 1);
    shared.error_code = done.error().code;
  }
  _exit(done ? 0 : 1);
}

class ForkedChild final : public Child {
 public:
  explicit ForkedChild(SharedProgress& shared) : shared_(shared) {}
  ~ForkedChild() override { munmap(&shared_, sizeof shared_); }

  void set_pid(pid_t pid) { pid_ = pid; }
  int pid() const override { return pid_; }
  ChildProgress progress() const override {
    return {shared_.reports, shared_.keys, shared_.extra_bytes, shared_.peak_extra_bytes};
  }
  void kill() override { ::kill(pid_, SIGKILL); }

  bool wait_for_end(int milliseconds) override {
    if (has_ended()) return true;
    // The child measures as it works, which keeps that cost away from the memory guard. This is
    // for one that is stuck.
    constexpr int64_t kOverdueUs = 100'000;
    if (SystemClock().monotonic_us() > shared_.next_measurement_us + kOverdueUs) {
      measure_extra_memory(shared_, pid_);
    }
    usleep(milliseconds * 1000);
    return has_ended();
  }

  Status reap() override {
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) < 0) {
      return fail_errno("cannot learn how the child ended", errno);
    }
    if (WIFSIGNALED(status)) {
      return fail(fmt::format("the child was ended by signal {} ({})", WTERMSIG(status),
                              strsignal(WTERMSIG(status))));
    }
    if (WEXITSTATUS(status) == 0) return {};
    if (shared_.error[0] != '\0') return Failure(Error{shared_.error.data(), shared_.error_code});
    return fail(fmt::format("the child exited with status {}", WEXITSTATUS(status)));
  }

 private:
  // It stays a zombie, so that its pid cannot pass to a process that kill() would then hit.
  bool has_ended() const {
    siginfo_t ending{};
    return waitid(P_PID, pid_, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid != 0;
  }

  SharedProgress& shared_;
  pid_t pid_ = 0;
};

class ForkingSpawner final : public Spawner {
 public:
  Result<std::unique_ptr<Child>> spawn(ChildKind kind, std::span<const int> kept,
                                       const ChildJob& job) override {
    void* page = mmap(nullptr, sizeof(SharedProgress), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return fail_errno("cannot fork", errno);
    auto* shared = new (page) SharedProgress{};
    auto child = std::make_unique<ForkedChild>(*shared);
    // Inherited from whatever started us, ignoring this signal would discard the exit status.
    struct sigaction action {};
    sigaction(SIGCHLD, nullptr, &action);
    if (action.sa_handler == SIG_IGN) signal(SIGCHLD, SIG_DFL);

    shared->parent = getpid();
    shared->held_at_fork = held_bytes(read_process_file(shared->parent, "status")).value_or(0);
    shared->next_measurement_us = SystemClock().monotonic_us() + ReadingCost().pause_us();
    const pid_t pid = fork();
    if (pid < 0) return fail_errno("cannot fork", errno);
    if (pid == 0) live_as_child(kind, kept, job, *shared);
    child->set_pid(pid);
    return child;
  }
};

}  // namespace

Spawner& forking_spawner() {
  static ForkingSpawner spawner;
  return spawner;
}

}  // namespace cowbell
