#include "agent/profile/stack_service.h"

#include <sys/resource.h>

#include <algorithm>
#include <iostream>
#include <list>
#include <sstream>

#include "agent/profile/stack_reader.h"
#include "agent/sources/process.h"
#include "common/clock.h"

namespace cowbell::agent {
namespace {

constexpr size_t kServersRemembered = 4;
// A server may load a module, which is found when its mappings are read again.
constexpr int64_t kMappingsLastUs = 120'000'000;

struct KnownServer {
  Process process;
  // A failure is remembered too, or one server's files could hold up the stalls of all the others.
  Result<std::unique_ptr<StackReader>> reader;
  int64_t read_us = 0;
};

Result<KnownServer*> server_at(int pid, const Clock& clock, std::list<KnownServer>& known) {
  known.remove_if([&](const KnownServer& server) {
    return !server.process.alive() || clock.monotonic_us() - server.read_us > kMappingsLastUs;
  });
  size_t readers = 0;
  for (KnownServer& server : known) {
    if (server.process.pid() == pid) return &server;
    readers += server.reader ? 1 : 0;
  }
  Result<Process> process = Process::open("", pid);
  COWBELL_TRY(process);
  if (readers == kServersRemembered) {
    known.erase(
        std::ranges::find_if(known, [](const auto& one) { return one.reader.has_value(); }));
  }
  known.push_back({std::move(*process), StackReader::start(pid), clock.monotonic_us()});
  return &known.back();
}

Result<nlohmann::json> name_frames(KnownServer& server, const cowbell_stack_sample& sample) {
  COWBELL_TRY(server.reader);
  Result<nlohmann::json> frames = (*server.reader)->frames_of(sample);
  if (!frames) server.reader = Failure(frames.error());
  return frames;
}

}  // namespace

void serve_stacks() {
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
      if (!answer.is_array()) continue;
      Result<nlohmann::json> frames = name_frames(**server, *sample);
      if (frames) {
        answer.push_back(std::move(*frames));
      } else {
        answer = frames.error().message;
      }
    }
    std::cout << answer.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << std::endl;
  }
}

}  // namespace cowbell::agent
