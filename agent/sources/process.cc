#include "agent/sources/process.h"

#include <poll.h>
#include <sys/syscall.h>

#include <cerrno>

#include "agent/sources/folder.h"
#include "agent/sources/split.h"
#include "common/kernel.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

// Numbered as in proc(5). The name, which is field 2, may hold spaces and brackets.
std::optional<int64_t> stat_field(std::string_view stat, size_t number) {
  const auto fields = split_at(stat.substr(stat.rfind(')') + 1), " ");
  return number - 3 < fields.size() ? parse_int64(fields[number - 3]) : std::nullopt;
}

}  // namespace

ProcessStatus ProcessStatus::parse(std::string_view text) {
  const auto bytes = [&](std::string_view name) {
    const std::optional<int64_t> kilobytes = number_after(text, name);
    return kilobytes ? std::optional(*kilobytes * 1024) : std::nullopt;
  };
  ProcessStatus status{.resident_bytes = bytes("VmRSS:"),
                       .anonymous_bytes = bytes("RssAnon:"),
                       .page_table_bytes = bytes("VmPTE:"),
                       .own_pid = number_after(text, "Pid:")};
  if (const auto enabled = number_after(text, "THP_enabled:")) status.thp_enabled = *enabled != 0;
  for (const std::string_view line : split_at(text, "\n")) {
    if (line.starts_with("NSpid:")) status.own_pid = parse_int64(split_at(line, " \t").back());
    if (line.starts_with("State:")) status.stopped = line.find("stop") != std::string_view::npos;
  }
  return status;
}

Result<Process> Process::open(const std::string& root, pid_t pid) {
  Descriptor pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd) return fail_errno("cannot open process " + std::to_string(pid), errno);
  return Process(root, pid, std::move(pidfd));
}

bool Process::alive() const {
  pollfd exited{pidfd_.get(), POLLIN, 0};
  return poll(&exited, 1, 0) <= 0;
}

Result<std::string> Process::read(std::string_view file) const {
  Result<std::string> text =
      read_file(root_ + "/proc/" + std::to_string(pid_) + "/" + std::string(file));
  // Checked afterwards: a process that is alive now held its pid throughout the read.
  if (!alive()) return fail_errno("cannot read process " + std::to_string(pid_), ESRCH);
  return text;
}

Result<ProcessStatus> Process::status() const { return read("status").map(ProcessStatus::parse); }

std::optional<int64_t> Process::cpu_ticks() const {
  const std::string stat = read("stat").value_or("");
  const std::optional<int64_t> user = stat_field(stat, 14);
  const std::optional<int64_t> system = stat_field(stat, 15);
  return user && system ? std::optional(*user + *system) : std::nullopt;
}

std::optional<Process::Ticks> Process::first_thread_ticks() const {
  const std::string stat = read("task/" + std::to_string(pid_) + "/stat").value_or("");
  const std::optional<int64_t> user = stat_field(stat, 14);
  const std::optional<int64_t> system = stat_field(stat, 15);
  return user && system ? std::optional(Ticks{*user, *system}) : std::nullopt;
}

std::vector<pid_t> Process::children() const {
  std::vector<pid_t> children;
  if (const Result<std::string> listed = read("task/" + std::to_string(pid_) + "/children")) {
    for (const std::string_view word : split_at(*listed, " \n")) {
      if (const auto pid = parse_int64(word)) children.push_back(static_cast<pid_t>(*pid));
    }
    return children;
  }
  for (const pid_t pid : all_pids(root_)) {
    const Result<std::string> stat = read_file(root_ + "/proc/" + std::to_string(pid) + "/stat");
    if (stat && stat_field(*stat, 4) == pid_) children.push_back(pid);
  }
  return alive() ? children : std::vector<pid_t>();
}

std::vector<pid_t> all_pids(const std::string& root) {
  std::vector<pid_t> pids;
  for (const std::string& name : names_in(root + "/proc").value_or(std::vector<std::string>())) {
    if (const auto pid = parse_int64(name)) pids.push_back(static_cast<pid_t>(*pid));
  }
  return pids;
}

}  // namespace cowbell::agent
