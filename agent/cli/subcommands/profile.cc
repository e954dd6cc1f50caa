#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <limits>
#include <memory>

#include "agent/cli/api_view.h"

namespace cowbell::agent {
namespace {

struct ProfileOptions {
  std::string target;
  int64_t pid = 0;
  double seconds = 0;
  std::string output = "cowbell-profile";
};

Result<int64_t> pid_to_profile(const Invocation& invocation, const ProfileOptions& options) {
  if (options.pid < 0 || options.pid > std::numeric_limits<pid_t>::max()) {
    return fail("--pid is a process's number");
  }
  if (options.pid > 0 && !options.target.empty()) return fail("give --pid or --target, not both");
  if (options.pid > 0) return options.pid;
  const Result<Json> targets = ask_for_list(invocation, "targets", options.target);
  COWBELL_TRY(targets);
  if (targets->size() != 1) {
    return fail(
        fmt::format("the agent watches {} servers; name one with --target", targets->size()));
  }
  const Json& target = targets->front();
  if (target.contains("pid")) return target["pid"].get<int64_t>();
  return fail(
      fmt::format("the agent knows no process for {}: {}", text_at(target, "target"),
                  text_at(target, target.contains("why_no_process") ? "why_no_process" : "state")));
}

Result<int> run_profile(const Invocation& invocation, const ProfileOptions& options) {
  if (!(options.seconds >= 0 && options.seconds <= 1e9)) {
    return fail("--seconds is a positive number");
  }
  if (std::filesystem::path(options.output).filename().empty()) {
    return fail("--output is a file's name without its ending, such as /tmp/save");
  }
  const Result<int64_t> pid = pid_to_profile(invocation, options);
  COWBELL_TRY(pid);
  const std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("cowbell-profile");
  execl(program.c_str(), program.c_str(), std::to_string(*pid).c_str(),
        fmt::format("{}", options.seconds).c_str(), options.output.c_str(),
        invocation.json ? "json" : "text", nullptr);
  if (errno == ENOENT) return fail(program + " is not installed");
  return fail_errno("cannot run " + program, errno);
}

}  // namespace

Subcommand profile_subcommand() {
  auto options = std::make_shared<ProfileOptions>();
  return {
      .name = "profile",
      .help = "Sample the stacks that cause copy-on-write faults, and draw a flame graph",
      .options = {{"--target", "The server's URL, if the agent watches several", &options->target},
                  {"--pid", "The server's process; then no agent is needed", &options->pid},
                  {"--seconds", "How long (default: until the next save ends)", &options->seconds},
                  {"--output", "Write NAME.folded and NAME.svg (default: cowbell-profile)",
                   &options->output}},
      .run = [options](const Invocation& invocation) { return run_profile(invocation, *options); }};
}

}  // namespace cowbell::agent
