#include "agent/profile/stack_reader.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "agent/model/units.h"
#include "agent/profile/symbols.h"
#include "agent/profile/unwinder.h"
#include "agent/sources/confinement.h"
#include "common/clock.h"
#include "common/kernel.h"

namespace cowbell::agent {
namespace {

// Less than the agent's own.
constexpr timeval kReaderPatience{.tv_sec = 15};
constexpr size_t kLongestReaderAnswer = 64 << 10;
constexpr rlim_t kMostReaderBytes = 512 << 20;
constexpr int64_t kRecentClockUs = 600'000'000;
constexpr size_t kSampleHeader = offsetof(cowbell_stack_sample, stack);

// Servers keep time in microseconds, by either clock.
uint64_t clock_mark(const std::vector<uint64_t>& variables) {
  const SystemClock clock;
  uint64_t mark = 0;
  for (const int64_t now_us : {clock.monotonic_us(), clock.unix_us()}) {
    const auto oldest = static_cast<uint64_t>(std::max(now_us - kRecentClockUs, now_us / 2));
    for (const uint64_t word : variables) {
      if (word >= oldest && word <= static_cast<uint64_t>(now_us)) mark += word;
    }
  }
  return mark;
}

void tell_parent(const nlohmann::json& message) {
  const std::string text = message.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  send(STDOUT_FILENO, text.data(), text.size(), MSG_NOSIGNAL);
}

Status confine_reader() {
  const std::string status = read_file("/proc/self/status").value_or("");
  const rlim_t bytes = number_after(status, "VmData:").value_or(0) * 1024 + kMostReaderBytes;
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_DATA, &limit);
  // There the host's own packages keep their debug symbols.
  COWBELL_TRY(give_up_privileges("/usr/lib/debug"));
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return {};
}

// The child's work. It sends an empty list when it is ready, and then one answer for each sample.
Status read_stacks(int pid) {
  Result<std::vector<MappedFile>> mapped = mapped_code(pid);
  COWBELL_TRY(mapped);
  std::vector<CodeFile> files;
  for (const MappedFile& file : *mapped) {
    Result<Descriptor> opened = open_mapped_file(pid, file);
    files.push_back({file, opened ? std::move(*opened) : Descriptor()});
  }
  COWBELL_TRY(confine_reader());

  const Result<std::unique_ptr<Unwinder>> unwinder = Unwinder::open(pid, files);
  COWBELL_TRY(unwinder);
  Symbols symbols(files);
  tell_parent(nlohmann::json::array());
  const auto sample = std::make_unique<cowbell_stack_sample>();
  while (recv(STDIN_FILENO, sample.get(), sizeof(*sample), 0) > 0) {
    std::vector<Unwinder::Frame> frames = (*unwinder)->unwind(*sample);
    std::ranges::reverse(frames);
    nlohmann::json named = nlohmann::json::array();
    for (const Unwinder::Frame& frame : frames) {
      const Symbols::Symbol& symbol = symbols.at(frame.address);
      named.push_back({symbol.name, clock_mark(frame.variables), symbol.in_c_library});
    }
    tell_parent(named);
  }
  return {};
}

// NOLINTNEXTLINE(bugprone-exception-escape): a child must end, not unwind into its parent's code.
[[noreturn]] void run_reader(int pid, int socket) noexcept {
  dup2(socket, STDIN_FILENO);
  dup2(socket, STDOUT_FILENO);
  closefrom(STDERR_FILENO + 1);
  // Ctrl-C reaches the whole group, and the parent may have samples left.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
  if (const Status status = read_stacks(pid); !status) tell_parent(status.error().message);
  _exit(0);
}

bool is_named_frame(const nlohmann::json& frame) {
  return frame.is_array() && frame.size() == 3 && frame[0].is_string() &&
         frame[1].is_number_unsigned() && frame[2].is_boolean();
}

}  // namespace

Result<std::unique_ptr<StackReader>> StackReader::start(int pid) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket", errno);
  }
  auto reader = std::make_unique<StackReader>();
  reader->pid_ = pid;
  reader->socket_ = Descriptor(ends[0]);
  {
    const Descriptor theirs(ends[1]);
    reader->child_ = fork();
    if (reader->child_ < 0) return fail_errno("cannot fork", errno);
    if (reader->child_ == 0) run_reader(pid, theirs.get());
  }
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(ends[0], SOL_SOCKET, option, &kReaderPatience, sizeof(kReaderPatience));
  }
  COWBELL_TRY(reader->receive());
  return reader;
}

StackReader::~StackReader() {
  // A child that has become another user is beyond our signals without CAP_KILL, but ends with its
  // socket.
  socket_ = {};
  if (child_ > 0 && kill(child_, SIGKILL) == 0) waitpid(child_, nullptr, 0);
}

Result<nlohmann::json> StackReader::receive() {
  std::string text(kLongestReaderAnswer, '\0');
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket_.get(), text.data(), text.size(), 0));
  text.resize(std::max<ssize_t>(size, 0));
  nlohmann::json answer = nlohmann::json::parse(text, nullptr, false);
  if (answer.is_string()) return fail(plain_text(answer.get<std::string>(), 200));
  if (answer.is_array() && std::all_of(answer.begin(), answer.end(), is_named_frame)) return answer;
  return fail("cannot read the program and libraries of process " + std::to_string(pid_));
}

Result<nlohmann::json> StackReader::frames_of(const cowbell_stack_sample& sample) {
  const size_t size = kSampleHeader + sample.stack_size;
  if (TEMP_FAILURE_RETRY(send(socket_.get(), &sample, size, MSG_NOSIGNAL)) < 0) {
    return fail_errno("cannot name the stacks of process " + std::to_string(pid_), errno);
  }
  return receive();
}

}  // namespace cowbell::agent
