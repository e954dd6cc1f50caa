#include "agent/watch/stack_namer.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "agent/model/record_json.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

constexpr timeval kNamerPatience{.tv_sec = 20};
constexpr int kNamerFarewellMs = 1000;
constexpr size_t kLongestNamerAnswer = 4 << 20;
constexpr size_t kLongestFrameName = 200;

}  // namespace

Status StackNamer::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket", errno);
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket_.get(), SOL_SOCKET, option, &kNamerPatience, sizeof(kNamerPatience));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  std::string mode = "--stacks";
  const std::array<char*, 3> arguments{program_.data(), mode.data(), nullptr};
  // The agent's environment may hold a password.
  const std::array<char*, 1> environment{nullptr};
  const int error = posix_spawn(&helper_, program_.c_str(), &actions, nullptr, arguments.data(),
                                environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return {};
  helper_ = 0;
  return fail_errno("cannot run " + program_, error);
}

void StackNamer::stop() {
  if (helper_ == 0) return;
  // At the end of its input it reaps its own children, which would be left to us in a container.
  shutdown(socket_.get(), SHUT_WR);
  pollfd ended{socket_.get(), POLLRDHUP, 0};
  poll(&ended, 1, kNamerFarewellMs);
  kill(helper_, SIGKILL);
  waitpid(std::exchange(helper_, 0), nullptr, 0);
  socket_ = {};
}

Result<std::string> StackNamer::ask(std::string_view request) {
  while (!request.empty()) {
    const ssize_t sent = send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return fail_errno("cannot ask " + program_, errno);
    request.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  std::string answer;
  std::array<char, 16384> piece{};
  while (!answer.ends_with('\n')) {
    const ssize_t size = recv(socket_.get(), piece.data(), piece.size(), 0);
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0 || answer.size() > kLongestNamerAnswer) return fail(program_ + " did not answer");
    answer.append(piece.data(), size);
  }
  return answer;
}

// profile/stack_service.h describes the question and the answer.
Status StackNamer::name(const Process& process, std::vector<StackSample>& samples) {
  if (helper_ == 0) COWBELL_TRY(start());
  std::string request = std::to_string(process.pid());
  for (const StackSample& sample : samples)
    request += " " + std::to_string(sample.user_copy.size());
  request += '\n';
  for (const StackSample& sample : samples) request += sample.user_copy;
  const Result<std::string> text = ask(request);
  if (!text) stop();
  COWBELL_TRY(text);
  // Its pid may have gone to another process.
  if (!process.alive()) return {};
  try {
    const Json answer = Json::parse(*text);
    if (answer.is_string()) return fail(plain_text(answer.get<std::string>(), kLongestFrameName));
    for (size_t i = 0; i < samples.size(); ++i) {
      for (const Json& frame : answer.at(i)) {
        samples[i].user_frames.push_back(
            {plain_text(frame.at(0).get<std::string>(), kLongestFrameName),
             frame.at(1).get<uint64_t>(), frame.at(2).get<bool>()});
      }
    }
  } catch (const Json::exception&) {
    stop();
    return fail(program_ + " is of another version");
  }
  return {};
}

}  // namespace cowbell::agent
