#include "server/features/info/memory_info.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/kernel.h"
#include "server/core/clients.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/status.h"
#include "server/store/keyspace/evictor.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/memory/huge_pages.h"

namespace cowbell {

namespace {

std::string percentage(size_t part, size_t whole) {
  return fmt::format("{:.2f}%", 100.0 * double(part) / double(std::max<size_t>(whole, 1)));
}

}  // namespace

MemoryInfo::MemoryInfo(const std::string& kernel_root, Keyspace& keyspace, HugePages& huge_pages,
                       const Evictor& evictor, const StreamStatus& stream_status,
                       const WriteLog& write_log, const Clients& clients, Hooks& hooks, Info& info)
    : kernel_root_(kernel_root),
      keyspace_(keyspace),
      huge_pages_(huge_pages),
      evictor_(evictor),
      stream_status_(stream_status),
      write_log_(write_log),
      clients_(clients) {
  info.add(InfoSection::kMemory, [this](InfoText& text) { write(text); });
  hooks.stats_reset.add([this] {
    keyspace_.lazy_free().reset_stats();
    keyspace_.heap().reset_peak();
    peak_bytes_ = 0;
  });
}

MemoryUse MemoryInfo::measure() const {
  size_t tables = 0;
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    tables += keyspace_.database(number).table().bytes();
  }
  return {.heap = keyspace_.heap().used_bytes(),
          .tables = tables,
          .eviction_policy = keyspace_.access().policy_bytes(),
          .normal_clients = clients_.buffer_bytes(),
          .replicas = stream_status_.buffer_bytes,
          .backlog = stream_status_.backlog_bytes,
          .aof_buffer = write_log_.buffer_bytes};
}

size_t MemoryInfo::resident_bytes() const {
  const std::string status = read_file(kernel_root_ + "/proc/self/status").value_or("");
  return number_after(status, "VmRSS:").value_or(0) * 1024;
}

void MemoryInfo::tick() { peak_bytes_ = std::max(peak_bytes_, measure().total()); }

void MemoryInfo::write(InfoText& text) {
  const MemoryUse use = measure();
  const Heap& heap = keyspace_.heap();
  const size_t resident = resident_bytes();
  const KeyspaceSettings& settings = keyspace_.settings();
  LazyFree& lazy_free = keyspace_.lazy_free();
  peak_bytes_ = std::max({peak_bytes_, use.total(), heap.peak_bytes()});
  const auto ratio = [](size_t over, size_t under) {
    return under == 0 ? 1.0 : double(over) / double(under);
  };

  text.bytes("used_memory", use.total());
  text.bytes("used_memory_rss", resident);
  text.bytes("used_memory_peak", peak_bytes_);
  text.field("used_memory_peak_perc", percentage(use.total(), peak_bytes_));
  text.field("used_memory_overhead", use.overhead());
  text.field("used_memory_startup", 0);
  text.field("used_memory_dataset", use.dataset());
  text.field("used_memory_dataset_perc", percentage(use.dataset(), use.total()));
  text.field("allocator_allocated", use.heap);
  text.field("allocator_active", heap.resident_bytes());
  text.field("allocator_resident", heap.resident_bytes());
  text.bytes("total_system_memory", physical_memory_bytes());
  text.bytes("maxmemory", settings.maxmemory);
  text.field("maxmemory_policy", kEvictionPolicyNames[size_t(settings.maxmemory_policy)]);
  text.field("allocator_frag_ratio", ratio(heap.resident_bytes(), use.heap), 2);
  text.field("allocator_frag_bytes", heap.resident_bytes() - use.heap);
  text.field("mem_fragmentation_ratio", ratio(resident, use.total()), 2);
  text.field("mem_fragmentation_bytes", int64_t(resident) - int64_t(use.total()));
  text.field("mem_not_counted_for_evict",
             use.total() - std::min(use.total(), evictor_.counted_bytes()));
  text.field("mem_replication_backlog", use.backlog);
  text.field("mem_total_replication_buffers", use.backlog + use.replicas);
  text.field("mem_clients_slaves", use.replicas);
  text.field("mem_eviction_policy", use.eviction_policy);
  text.field("mem_clients_normal", use.normal_clients);
  text.field("mem_aof_buffer", use.aof_buffer);
  text.field("mem_allocator", "cowbell");
  text.field("active_defrag_running", heap.compacting() ? 1 : 0);
  text.field("lazyfree_pending_objects", lazy_free.pending_objects());
  text.field("lazyfree_pending_bytes", lazy_free.pending_bytes());
  text.field("lazyfreed_objects", lazy_free.freed_objects());
  text.field("huge_pages", huge_pages_.choice().name());
  text.field("huge_pages_reason", huge_pages_.choice().reason);
  text.field("huge_pages_rebuilding", huge_pages_.rebuilding() ? 1 : 0);
}

}  // namespace cowbell
