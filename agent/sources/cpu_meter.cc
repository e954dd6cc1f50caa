#include "agent/sources/cpu_meter.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/sources/split.h"
#include "common/kernel.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kCpuPeriodUs = 5'000'000;

// Such as "0-3,8".
std::string allowed_cpus(const std::string& status) {
  for (const std::string_view line : split_at(status, "\n")) {
    if (line.starts_with("Cpus_allowed_list:")) return std::string(split_at(line, " \t").back());
  }
  return "";
}

bool lists_cpu(std::string_view cpus, int64_t cpu) {
  return std::ranges::any_of(split_at(cpus, ","), [&](std::string_view range) {
    const std::vector<std::string_view> ends = split_at(range, "-");
    return !ends.empty() && parse_int64(ends.front()) <= cpu && cpu <= parse_int64(ends.back());
  });
}

// From lines of "cpuN user nice system idle iowait ...".
int64_t idle_ticks(const std::string& stat, std::string_view cpus) {
  int64_t ticks = 0;
  for (const std::string_view line : split_at(stat, "\n")) {
    if (!line.starts_with("cpu")) continue;
    const std::vector<std::string_view> fields = split_at(line, " ");
    const std::optional<int64_t> cpu = parse_int64(fields[0].substr(3));
    if (fields.size() < 6 || !cpu || !lists_cpu(cpus, *cpu)) continue;
    ticks += parse_int64(fields[4]).value_or(0) + parse_int64(fields[5]).value_or(0);
  }
  return ticks;
}

}  // namespace

std::optional<CpuUse> CpuMeter::measure(const std::string& root, const Process& process,
                                        const Cgroup& cgroup, int64_t now_us) {
  if (process.pid() == last_.pid && now_us - last_.at_us < kCpuPeriodUs) return use_;
  const std::optional<Process::Ticks> ticks = process.first_thread_ticks();
  if (!ticks) return use_ = std::nullopt;
  const std::string cpus = allowed_cpus(process.read("status").value_or(""));
  const Reading earlier =
      std::exchange(last_, {process.pid(), now_us, ticks->user, ticks->kernel, cpus,
                            idle_ticks(read_file(root + "/proc/stat").value_or(""), cpus)});
  if (earlier.pid != last_.pid || earlier.cpus != cpus) return use_ = std::nullopt;

  const auto cores = [&](int64_t Reading::*time) {
    return static_cast<double>(last_.*time - earlier.*time) * 1e6 /
           static_cast<double>(sysconf(_SC_CLK_TCK) * (now_us - earlier.at_us));
  };
  CpuUse use{cores(&Reading::user), cores(&Reading::kernel), cores(&Reading::idle)};
  if (const std::optional<double> limit = cgroup.cpu_limit()) {
    use.spare = std::min(use.spare, *limit - use.command_thread_user - use.command_thread_kernel);
  }
  return use_ = use;
}

}  // namespace cowbell::agent
