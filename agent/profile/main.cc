// The program behind `cowbell profile`, which checks the arguments, and behind the names in the
// stacks of stalls. It stands apart because BCC brings LLVM with it.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "agent/model/units.h"
#include "agent/outputs/flame_graph.h"
#include "agent/profile/sampler.h"
#include "agent/profile/stack_reader.h"
#include "agent/profile/stack_service.h"
#include "agent/sources/process.h"

namespace cowbell::agent {
namespace {

constexpr size_t kPlacesListed = 10;
constexpr size_t kFramesListed = 3;
constexpr size_t kWidestPlaceName = 200;

struct Request {
  int pid = 0;
  double seconds = 0;  // 0: until the next child ends.
  std::string output;
  bool json = false;
};

volatile std::sig_atomic_t interrupted = 0;

void sample_until_done(const Request& request, const Process& process, Sampler& sampler) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { interrupted = 1; });
  fmt::print(
      stderr, "Sampling process {} {}. Ctrl-C stops sooner.\n", request.pid,
      request.seconds > 0 ? "for " + duration_text(request.seconds) : "until its next save ends");
  const auto end =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(request.seconds);
  while (interrupted == 0 && process.alive()) {
    const bool saved = sampler.child_ended();
    if (request.seconds > 0 ? std::chrono::steady_clock::now() >= end : saved) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    sampler.drain();
  }
  sampler.stop();
}

// The innermost few frames that took the most faults, as "inner < outer".
std::vector<std::pair<uint64_t, std::string>> busiest_places(const Stacks& stacks) {
  std::map<std::string, uint64_t> by_place;
  for (const auto& [frames, faults] : stacks) {
    const auto listed = static_cast<ptrdiff_t>(std::min(frames.size(), kFramesListed));
    by_place[fmt::to_string(fmt::join(frames.rbegin(), frames.rbegin() + listed, " < "))] += faults;
  }
  std::vector<std::pair<uint64_t, std::string>> places;
  places.reserve(by_place.size());
  for (const auto& [place, faults] : by_place) places.emplace_back(faults, place);
  std::sort(places.rbegin(), places.rend());
  places.resize(std::min(places.size(), kPlacesListed));
  return places;
}

Status report(const Request& request, const Sampler& sampler, const Stacks& stacks) {
  const std::string folded = request.output + ".folded";
  const std::string image = request.output + ".svg";
  const std::string headline =
      fmt::format("Process {} copied {} in {} faults", request.pid,
                  size_text(static_cast<double>(sampler.copied_bytes())), sampler.faults());
  COWBELL_TRY(write_report_file(folded, folded_text(stacks)));
  COWBELL_TRY(write_report_file(image, flame_graph(stacks, headline, "faults")));

  if (request.json) {
    const nlohmann::json summary{{"pid", request.pid},
                                 {"mechanism", sampler.mechanism()},
                                 {"cow_faults", sampler.faults()},
                                 {"copied_bytes", sampler.copied_bytes()},
                                 {"lost_faults", sampler.lost_faults()},
                                 {"folded", folded},
                                 {"flame_graph", image}};
    fmt::print("{}\n", summary.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
    return {};
  }
  fmt::print("{}.\n", headline);
  if (sampler.lost_faults() > 0) {
    fmt::print("About {} came too fast to be sampled.\n", sampler.lost_faults());
  }
  for (const auto& [faults, place] : busiest_places(stacks)) {
    fmt::print("{:>9}  {}\n", faults, place);
  }
  fmt::print("Wrote {} and {}\n", folded, image);
  return {};
}

Status profile(const Request& request) {
  const std::string folder = std::filesystem::absolute(request.output).parent_path();
  if (access(folder.c_str(), W_OK) != 0) return fail_errno("cannot write in " + folder, errno);
  const Result<Process> process = Process::open("", request.pid);
  COWBELL_TRY(process);
  const Result<std::unique_ptr<StackReader>> reader = StackReader::start(request.pid);
  COWBELL_TRY(reader);

  Stacks stacks;
  Status named;
  const Result<std::unique_ptr<Sampler>> sampler =
      Sampler::start(request.pid, [&](const cowbell_stack_sample& sample) {
        if (!named) return;
        named = (*reader)->frames_of(sample).map([&](const nlohmann::json& found) {
          std::vector<std::string> frames;
          for (const nlohmann::json& frame : found) {
            frames.push_back(plain_text(frame[0].get<std::string>(), kWidestPlaceName));
          }
          if (frames.empty()) frames.emplace_back("[unknown]");
          stacks[frames] += sample.weight;
        });
      });
  COWBELL_TRY(sampler);
  sample_until_done(request, *process, **sampler);
  COWBELL_TRY(named);
  return report(request, **sampler, stacks);
}

}  // namespace
}  // namespace cowbell::agent

int main(int count, char** arguments) {
  constexpr int kCouldNotRun = 3;
  try {
    const std::vector<std::string> words(arguments, arguments + count);
    if (words.size() == 2 && words[1] == "--stacks") {
      cowbell::agent::serve_stacks();
      return 0;
    }
    const cowbell::Status status =
        words.size() == 5 ? cowbell::agent::profile({std::stoi(words[1]), std::stod(words[2]),
                                                     words[3], words[4] == "json"})
                          : cowbell::fail("run this program as `cowbell profile`");
    if (status) return 0;
    std::fprintf(stderr, "cowbell: %s\n", status.error().message.c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cowbell: %s\n", error.what());
  }
  return kCouldNotRun;
}
