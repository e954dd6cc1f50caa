#include "agent/profile/stack_service.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <list>
#include <nlohmann/json.hpp>
#include <sstream>

#include "agent/profile/symbols.h"
#include "agent/profile/unwinder.h"
#include "agent/sources/process.h"
#include "common/clock.h"

namespace cowbell::agent {
namespace {

constexpr size_t kServersRemembered = 4;
// A server may load a module, which is found when its mappings are read again.
constexpr int64_t kMappingsLastUs = 120'000'000;
constexpr int64_t kRecentClockUs = 600'000'000;

struct KnownServer {
  Process process;
  std::unique_ptr<Unwinder> unwinder;
  std::unique_ptr<Symbols> symbols;
  int64_t read_us = 0;
};

// It keeps what it takes to read another user's /proc/PID and files.
void drop_other_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  const uint32_t kept =
      sets[0].permitted & (CAP_TO_MASK(CAP_SYS_PTRACE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH));
  sets = {{{.effective = kept, .permitted = kept}}};
  syscall(SYS_capset, &header, sets.data());
}

Result<KnownServer*> server_at(int pid, const Clock& clock, std::list<KnownServer>& known) {
  known.remove_if([&](const KnownServer& server) {
    return !server.process.alive() || clock.monotonic_us() - server.read_us > kMappingsLastUs;
  });
  for (KnownServer& server : known) {
    if (server.process.pid() == pid) return &server;
  }
  Result<Process> process = Process::open("", pid);
  COWBELL_TRY(process);
  Result<std::unique_ptr<Unwinder>> unwinder = Unwinder::open(pid);
  COWBELL_TRY(unwinder);
  if (known.size() == kServersRemembered) known.pop_front();
  known.push_back({std::move(*process), std::move(*unwinder), std::make_unique<Symbols>(pid),
                   clock.monotonic_us()});
  return &known.back();
}

// Servers keep time in microseconds, by either clock.
uint64_t clock_mark(const std::vector<uint64_t>& variables, const Clock& clock) {
  uint64_t mark = 0;
  for (const int64_t now_us : {clock.monotonic_us(), clock.unix_us()}) {
    const auto oldest = static_cast<uint64_t>(std::max(now_us - kRecentClockUs, now_us / 2));
    for (const uint64_t word : variables) {
      if (word >= oldest && word <= static_cast<uint64_t>(now_us)) mark += word;
    }
  }
  return mark;
}

nlohmann::json name_frames(KnownServer& server, const cowbell_stack_sample& sample,
                           const Clock& clock) {
  std::vector<Unwinder::Frame> frames = server.unwinder->unwind(sample);
  std::ranges::reverse(frames);
  nlohmann::json named = nlohmann::json::array();
  for (const Unwinder::Frame& frame : frames) {
    const Symbols::Symbol& symbol = server.symbols->at(frame.address);
    named.push_back({symbol.name, clock_mark(frame.variables, clock), symbol.in_c_library});
  }
  return named;
}

}  // namespace

void serve_stacks() {
  drop_other_capabilities();
  // The server that has just stalled may want this CPU.
  setpriority(PRIO_PROCESS, 0, 5);
  const SystemClock clock;
  std::list<KnownServer> known;
  const auto sample = std::make_unique<cowbell_stack_sample>();
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream question(line);
    int pid = 0;
    question >> pid;
    const Result<KnownServer*> server = server_at(pid, clock, known);
    nlohmann::json answer =
        server ? nlohmann::json::array() : nlohmann::json(server.error().message);
    for (size_t size = 0; question >> size;) {
      constexpr size_t kHeader = offsetof(cowbell_stack_sample, stack);
      if (size < kHeader || size > sizeof(*sample)) return;
      if (!std::cin.read(reinterpret_cast<char*>(sample.get()), std::streamsize(size))) return;
      sample->stack_size = size - kHeader;
      if (server) answer.push_back(name_frames(**server, *sample, clock));
    }
    std::cout << answer.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << std::endl;
  }
}

}  // namespace cowbell::agent
