// MEMORY.

#include <fmt/core.h>

#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/info/commands.h"
#include "server/features/info/memory_info.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/memory/huge_pages.h"

namespace cowbell {

namespace {

struct MemoryParts {
  const MemoryInfo& memory;
  HugePages& huge_pages;
};

// Every value keeps its own count, so SAMPLES is checked and has no use.
void memory_usage(Call& call) {
  for (size_t i = 3; i < call.size(); i += 2) {
    if (!call.is(i, "samples") || i + 1 == call.size() || to_integer(call[i + 1]) < 0)
      refuse_syntax();
  }
  // A key that has expired takes memory until it is deleted.
  const TableOf<Entry>& table = call.database().table();
  const Entry* entry = table.find(table.hash(call[2]), call[2]);
  if (entry == nullptr) return call.reply().null();
  call.reply().integer(int64_t(entry->bytes() + sizeof(Bucket) / Bucket::kSlots));
}

void memory_stats(Call& call, MemoryParts parts) {
  const MemoryUse use = parts.memory.measure();
  const Heap& heap = call.keyspace().heap();
  const size_t keys = call.keyspace().size();
  const std::initializer_list<std::pair<std::string_view, size_t>> figures{
      {"peak.allocated", std::max(heap.peak_bytes(), use.total())},
      {"total.allocated", use.total()},
      {"replication.backlog", use.backlog},
      {"clients.slaves", use.replicas},
      {"clients.normal", use.normal_clients},
      {"aof.buffer", use.aof_buffer},
      {"overhead.total", use.overhead()},
      {"keys.count", keys},
      {"keys.bytes-per-key", keys == 0 ? 0 : use.heap / keys},
      {"dataset.bytes", use.dataset()},
      {"allocator.allocated", use.heap},
      {"allocator.resident", heap.resident_bytes()},
  };
  Reply& reply = call.reply();
  reply.map(figures.size() + 1);
  for (const auto& [name, value] : figures) {
    reply.bulk(name);
    reply.integer(int64_t(value));
  }
  reply.bulk("fragmentation");
  reply.number(double(parts.memory.resident_bytes()) / double(std::max<size_t>(use.total(), 1)));
}

void memory_report(Call& call, MemoryParts parts) {
  const MemoryUse use = parts.memory.measure();
  const HugePageChoice& choice = parts.huge_pages.choice();
  call.reply().verbatim(
      fmt::format("Keys and values take {} and their tables {}, in a heap that holds {}.\n"
                  "Clients' buffers take {}, replication {} and the AOF's buffer {}.\n"
                  "Huge pages: {} ({}).\n",
                  human_bytes(use.dataset()), human_bytes(use.tables),
                  human_bytes(call.keyspace().heap().resident_bytes()),
                  human_bytes(use.normal_clients), human_bytes(use.replicas + use.backlog),
                  human_bytes(use.aof_buffer), choice.name(), choice.reason));
}

void memory_purge(Call& call, MemoryParts parts) {
  while (parts.huge_pages.release_some()) {
  }
  call.reply().ok();
}

}  // namespace

void add_memory_commands(CommandTable& table, const MemoryInfo& memory, HugePages& huge_pages) {
  // clang-format off
  static constexpr FeatureCommand<MemoryParts> kCommands[] = {
    {"memory", nullptr, -2, 0, 0, {}, "Describes the use of memory."},
    {"memory|doctor", memory_report, 2, 0, 0, {}, "Says in words where the memory is."},
    {"memory|help", reply_with_help, 2, kLoading | kStale, 0, {}, "Lists these subcommands."},
    {"memory|malloc-stats", memory_report, 2, 0, 0, {}, "Says in words where the memory is."},
    {"memory|purge", memory_purge, 2, 0, 0, {}, "Gives the heap's empty chunks back to the kernel."},
    {"memory|stats", memory_stats, 2, 0, 0, {}, "Gives figures on memory."},
    {"memory|usage", memory_usage, -3, kReadOnly, 0, {key_at(2, kKeyRO)}, "Gives the bytes that a key takes."},
  };
  // clang-format on
  table.add(kCommands, {memory, huge_pages});
}

}  // namespace cowbell
