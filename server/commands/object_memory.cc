#include <fmt/core.h>

#include "server/core/call.h"
#include "server/core/command.h"
#include "server/core/core_info.h"
#include "server/core/help.h"
#include "server/core/services.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/memory/huge_pages.h"
#include "server/store/types/describe.h"

namespace cowbell {
namespace {

constexpr std::string_view kAfterPolicySwitch =
    "Please note that when switching between policies at runtime LRU and LFU data will take some "
    "time to adjust.";

template <void (*kDescribe)(Call&, const Entry&)>
void describe_object(Call& call) {
  const Entry* entry = call.peek(call[2]);
  entry != nullptr ? kDescribe(call, *entry) : call.reply().null();
}

void object_encoding(Call& call, const Entry& entry) {
  call.reply().bulk(encoding_name(entry.value()));
}
void object_refcount(Call& call, const Entry& /*entry*/) { call.reply().integer(1); }

void object_idletime(Call& call, const Entry& entry) {
  if (call.keyspace().settings().counts_frequency()) {
    refuse(fmt::format("An LFU maxmemory policy is selected, idle time not tracked. {}",
                       kAfterPolicySwitch));
  }
  call.reply().integer(call.keyspace().access().idle_seconds(entry.access()));
}

void object_freq(Call& call, const Entry& entry) {
  if (!call.keyspace().settings().counts_frequency()) {
    refuse(fmt::format("An LFU maxmemory policy is not selected, access frequency not tracked. {}",
                       kAfterPolicySwitch));
  }
  call.reply().integer(call.keyspace().access().frequency(entry.access()));
}

// Every value keeps its own count, so SAMPLES is checked and has no use.
void memory_usage(Call& call) {
  for (size_t i = 3; i < call.size(); i += 2) {
    if (!call.is(i, "samples") || i + 1 == call.size() || to_integer(call[i + 1]) < 0)
      refuse_syntax();
  }
  // A key that is due still takes its memory.
  const TableOf<Entry>& table = call.database().table();
  const Entry* entry = table.find(table.hash(call[2]), call[2]);
  if (entry == nullptr) return call.reply().null();
  call.reply().integer(int64_t(entry->bytes() + sizeof(Bucket) / Bucket::kSlots));
}

void memory_stats(Call& call) {
  const MemoryUse use = MemoryUse::of(call.services());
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
  reply.number(double(resident_bytes(call.services())) / double(std::max<size_t>(use.total(), 1)));
}

void memory_report(Call& call) {
  const MemoryUse use = MemoryUse::of(call.services());
  const HugePageChoice& choice = call.services().huge_pages.choice();
  call.reply().verbatim(
      fmt::format("Keys and values take {} and their tables {}, in a heap that holds {}.\n"
                  "Clients' buffers take {}, replication {} and the AOF's buffer {}.\n"
                  "Huge pages: {} ({}).\n",
                  human_bytes(use.dataset()), human_bytes(use.tables),
                  human_bytes(call.keyspace().heap().resident_bytes()),
                  human_bytes(use.normal_clients), human_bytes(use.replicas + use.backlog),
                  human_bytes(use.aof_buffer), choice.name(), choice.reason));
}

void memory_purge(Call& call) {
  while (call.services().huge_pages.release_some()) {
  }
  call.reply().ok();
}

}  // namespace

CommandFamily object_memory_commands() {
  constexpr KeySpec kLooks = key_at(2, kKeyRO);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"object", nullptr, -2, 0, 0, {}, "Describes how a key is stored."},
    {"object|encoding", describe_object<object_encoding>, 3, kReadOnly, kAclKeyspace, {kLooks}, "Names a value's encoding."},
    {"object|freq", describe_object<object_freq>, 3, kReadOnly, kAclKeyspace, {kLooks}, "Gives a key's LFU counter."},
    {"object|help", reply_with_help, 2, kLoading | kStale, kAclKeyspace, {}, "Lists these subcommands."},
    {"object|idletime", describe_object<object_idletime>, 3, kReadOnly, kAclKeyspace, {kLooks}, "Gives the seconds since a key was used."},
    {"object|refcount", describe_object<object_refcount>, 3, kReadOnly, kAclKeyspace, {kLooks}, "Gives 1, since no value is shared."},
    {"memory", nullptr, -2, 0, 0, {}, "Describes the use of memory."},
    {"memory|doctor", memory_report, 2, 0, 0, {}, "Says in words where the memory is."},
    {"memory|help", reply_with_help, 2, kLoading | kStale, 0, {}, "Lists these subcommands."},
    {"memory|malloc-stats", memory_report, 2, 0, 0, {}, "Says in words where the memory is."},
    {"memory|purge", memory_purge, 2, 0, 0, {}, "Gives the heap's empty chunks back to the kernel."},
    {"memory|stats", memory_stats, 2, 0, 0, {}, "Gives figures on memory."},
    {"memory|usage", memory_usage, -3, kReadOnly, 0, {kLooks}, "Gives the bytes that a key takes."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
