#include "agent/tuner/heap_pages.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "agent/sources/host.h"
#include "agent/sources/split.h"
#include "common/cgroup.h"

namespace cowbell::agent {
namespace {

constexpr uint64_t kPresentAndExclusive = uint64_t{1} << 63 | uint64_t{1} << 56;
// 2 TB. A sanitizer's shadow or a like reservation is far larger, and is not a heap.
constexpr size_t kMostRanges = 1 << 20;

class ProcessHeapPages final : public HeapPages {
 public:
  ProcessHeapPages(std::string root, std::shared_ptr<const Process> process, Descriptor pagemap)
      : root_(std::move(root)),
        process_(std::move(process)),
        pagemap_(std::move(pagemap)),
        cgroup_(root_, process_->read("cgroup").value_or("")) {}

  Result<std::vector<uint64_t>> ranges() override {
    return process_->read("maps").map(anonymous_ranges);
  }

  // pagemap, unlike smaps, holds the process's lock for one range at a time.
  uint64_t own_bytes(uint64_t range) override {
    const auto size = ssize_t(entries_.size() * sizeof(uint64_t));
    const auto offset = off_t(range / page_bytes_ * sizeof(uint64_t));
    if (pread(pagemap_.get(), entries_.data(), size, offset) != size) return 0;
    return page_bytes_ * std::count_if(entries_.begin(), entries_.end(), [](uint64_t entry) {
             return (entry & kPresentAndExclusive) == kPresentAndExclusive;
           });
  }

  bool has_child() override { return !process_->children().empty(); }

  int64_t headroom_bytes() override {
    const int64_t host = read_available_memory(root_).value_or(0);
    const std::optional<CgroupMemory> group = cgroup_.memory();
    return group ? std::min(host, group->headroom_bytes) : host;
  }

  int collapse(uint64_t first, size_t count) override {
    return advise(first, count * kHugePageBytes, kMadviseCollapse);
  }

  // No advice only splits, but MADV_COLD splits a huge page of which it covers a part. It also
  // ages the pages, which their next use undoes. Either half may have been copied away whole.
  int split(uint64_t range) override {
    const uint64_t half = kHugePageBytes / 2;
    const int error = advise(range, half, MADV_COLD);
    return error != 0 ? error : advise(range + half, half, MADV_COLD);
  }

 private:
  int advise(uint64_t address, uint64_t bytes, int advice) const {
    const iovec span{reinterpret_cast<void*>(address), bytes};
    return syscall(SYS_process_madvise, process_->pidfd(), &span, 1, advice, 0) < 0 ? errno : 0;
  }

  std::string root_;
  std::shared_ptr<const Process> process_;
  Descriptor pagemap_;
  Cgroup cgroup_;
  uint64_t page_bytes_ = sysconf(_SC_PAGESIZE);
  std::vector<uint64_t> entries_ = std::vector<uint64_t>(kHugePageBytes / page_bytes_);
};

}  // namespace

Result<std::unique_ptr<HeapPages>> HeapPages::open(const std::string& root,
                                                   std::shared_ptr<const Process> process) {
  // One step would stop the server for as long as it takes to copy 32 or 512 MB.
  if (read_huge_page_bytes(root) != kHugePageBytes) {
    return fail("this kernel's huge pages are larger than 2 MB, too large to collapse under load");
  }
  const std::string path = fmt::format("/proc/{}/pagemap", process->pid());
  Descriptor pagemap(::open((root + path).c_str(), O_RDONLY | O_CLOEXEC));
  if (!pagemap) {
    return fail_errno("the agent needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH to read " + path,
                      errno);
  }
  return std::make_unique<ProcessHeapPages>(root, std::move(process), std::move(pagemap));
}

std::vector<uint64_t> anonymous_ranges(std::string_view maps) {
  std::vector<uint64_t> ranges;
  for (const std::string_view line : split_at(maps, "\n")) {
    // start-end permissions offset device inode [name]
    const auto fields = split_at(line, " ");
    if (fields.size() < 5 || fields[1] != "rw-p" || fields[4] != "0") continue;
    if (fields.size() > 5 && fields[5] != "[heap]" && !fields[5].starts_with("[anon:")) continue;
    const auto bounds = split_at(fields[0], "-");
    uint64_t start = 0;
    uint64_t end = 0;
    std::from_chars(bounds.front().begin(), bounds.front().end(), start, 16);
    std::from_chars(bounds.back().begin(), bounds.back().end(), end, 16);
    if (ranges.size() + (end - start) / kHugePageBytes > kMostRanges) continue;
    start = (start + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
    for (; start + kHugePageBytes <= end; start += kHugePageBytes) ranges.push_back(start);
  }
  return ranges;
}

}  // namespace cowbell::agent
