// Everything that the handler calls must work with a broken heap and with any lock held.

#include "server/app/crash_report.h"

#include <execinfo.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

#include "common/version.h"
#include "server/config/admin_settings.h"
#include "server/core/call_stack.h"
#include "server/core/command_table.h"

namespace cowbell {
namespace {

constexpr unsigned kLongestReportSeconds = 5;

const ProcessSettings* crash_settings = nullptr;
const CallStack* crash_calls = nullptr;
pid_t command_thread = 0;
std::array<struct sigaction, NSIG> earlier_actions;
std::atomic_flag is_reporting;

template <typename... Values>
void print_line(int file, fmt::format_string<Values...> format, Values&&... values) {
  std::array<char, 256> line;
  char* end =
      fmt::format_to_n(line.data(), line.size() - 1, format, std::forward<Values>(values)...).out;
  *end++ = '\n';
  std::ignore = write(file, line.data(), end - line.data());
}

void write_report(int number) {
  const std::string& path = crash_settings->logfile;
  const int opened = path.empty() ? -1 : open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT, 0644);
  const int file = opened >= 0 ? opened : STDOUT_FILENO;
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  print_line(file, "{} Cowbell {} crashed: SIG{} in the thread {}", getpid(), version(),
             sigabbrev_np(number), thread.data());
  if (gettid() == command_thread && crash_calls->command != nullptr)
    print_line(file, "Running command: {}", crash_calls->command->name);
  print_line(file, "Stack trace:");
  std::array<void*, 64> frames;
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), file);
}

void on_fatal_signal(int number) {
  // The log may be a pipe that nobody reads.
  alarm(kLongestReportSeconds);
  if (is_reporting.test_and_set()) pause();  // Another thread is about to end the process.
  if (crash_settings->crash_log_enabled) write_report(number);
  alarm(0);
  sigaction(number, &earlier_actions[number], nullptr);
  raise(number);
}

}  // namespace

void report_crashes(const ProcessSettings& settings, const CallStack& calls) {
  crash_settings = &settings;
  crash_calls = &calls;
  command_thread = gettid();
  // The first call loads a library.
  void* frame = nullptr;
  backtrace(&frame, 1);

  // So that an overflow of the command thread's stack is reported too.
  static std::array<char, size_t{128} << 10> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);

  struct sigaction action {};
  action.sa_handler = on_fatal_signal;
  action.sa_flags = SA_ONSTACK;
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
    sigaction(number, &action, &earlier_actions[number]);
}

}  // namespace cowbell
