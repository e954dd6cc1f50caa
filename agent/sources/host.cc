#include "agent/sources/host.h"

#include "agent/sources/folder.h"
#include "agent/sources/split.h"

namespace cowbell::agent {
namespace {

// From a line such as "always [madvise] never".
std::optional<std::string> read_bracketed(const std::string& path) {
  const std::string choices = read_file(path).value_or("");
  for (const std::string_view choice : split_at(choices, " \n")) {
    if (choice.starts_with('[')) return std::string(choice.substr(1, choice.size() - 2));
  }
  return std::nullopt;
}

ThpSettings read_thp_settings(const std::string& root) {
  const std::string folder = root + "/sys/kernel/mm/transparent_hugepage/";
  ThpSettings thp{.mode = read_thp_mode(root),
                  .huge_page_mode = read_huge_page_mode(root),
                  .defrag = read_bracketed(folder + "defrag"),
                  .max_ptes_shared = read_number(folder + "khugepaged/max_ptes_shared")};
  for (const std::string& name : names_in(folder).value_or(std::vector<std::string>())) {
    const std::optional<int64_t> kilobytes = number_after(name, "hugepages-");
    if (!kilobytes) continue;
    std::optional<std::string> mode = read_bracketed(folder + name + "/enabled");
    if (mode == "inherit") mode = thp.mode;
    if (mode) thp.size_modes[*kilobytes * 1024] = *mode;
  }
  return thp;
}

std::optional<int64_t> read_meminfo(const std::string& root, std::string_view name) {
  const auto kilobytes = number_after(read_file(root + "/proc/meminfo").value_or(""), name);
  return kilobytes ? std::optional(*kilobytes * 1024) : std::nullopt;
}

}  // namespace

Host Host::read(const std::string& root) {
  return {.kernel_release =
              std::string(trimmed(read_file(root + "/proc/sys/kernel/osrelease").value_or(""))),
          .kernel = KernelVersion::read(root),
          .can_collapse = kernel_can_collapse(),
          .thp = read_thp_settings(root),
          .overcommit_memory = read_number(root + "/proc/sys/vm/overcommit_memory"),
          .total_bytes = read_meminfo(root, "MemTotal:"),
          .available_bytes = read_available_memory(root)};
}

std::shared_ptr<const Host> RecentHost::get(const std::string& root, int64_t now_us) {
  constexpr int64_t kPeriodUs = 5'000'000;
  const std::lock_guard lock(mutex_);
  if (now_us >= due_us_) {
    host_ = std::make_shared<Host>(Host::read(root));
    due_us_ = now_us + kPeriodUs;
  }
  return host_;
}

std::optional<int64_t> read_available_memory(const std::string& root) {
  const std::optional<HostMemory> memory = HostMemory::read(root);
  return memory ? std::optional(memory->available_bytes) : std::nullopt;
}

}  // namespace cowbell::agent
