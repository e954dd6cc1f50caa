// The HyperLogLog commands.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/numbers.h"
#include "server/core/call.h"
#include "server/core/command.h"
#include "server/store/types/hyperloglog.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

hll::View to_hyperloglog(const Value& value) {
  const hll::View view(string_of(value));
  if (!view.has_header())
    refuse_with_code("WRONGTYPE Key is not a valid HyperLogLog string value.");
  if (!view.is_whole()) refuse_with_code("INVALIDOBJ Corrupted HLL object detected");
  return view;
}

hll::Registers registers_of(const Value& value) {
  hll::Registers registers{};
  to_hyperloglog(value).merge_into(registers);
  return registers;
}

struct HyperLogLogUnion {
  HyperLogLogUnion(const Call& call, Arguments keys) {
    for (const std::string_view key : keys) {
      const std::optional<Value> value = call.read(key, Type::kString);
      if (!value) continue;
      const hll::View view = to_hyperloglog(*value);
      view.merge_into(registers);
      any_dense |= !view.is_sparse();
    }
  }

  hll::Registers registers{};
  bool any_dense = false;
};

void cardinality_add(Call& call) {
  KeyCell cell = call.open(call[1], Type::kString);
  if (cell.exists()) {
    if (call.size() == 2 && hll::View(string_of(cell.value())).has_header())
      return call.reply().integer(0);
    to_hyperloglog(cell.value());
  }
  std::vector<hll::Observation> observations;
  for (const std::string_view element : call.words().subspan(2))
    observations.push_back(hll::observe(element));
  const bool changed = hll::raise(cell, observations);
  if (changed) call.changed(call[1], KeyEvent::kString, "pfadd");
  call.reply().integer(changed ? 1 : 0);
}

void cardinality_count(Call& call) {
  if (call.size() > 2) {
    const HyperLogLogUnion all(call, call.words().subspan(1));
    return call.reply().integer(int64_t(hll::estimate(all.registers)));
  }
  const std::optional<Value> value = call.read(call[1], Type::kString);
  if (!value) return call.reply().integer(0);
  std::optional<uint64_t> count = to_hyperloglog(*value).cached_count();
  if (!count) {
    count = hll::estimate(registers_of(*value));
    KeyCell cell(call.database(), call[1], call.database().peek(call[1]));
    hll::cache_count(cell, count);
    call.changed_quietly(call[1]);
  }
  call.reply().integer(int64_t(*count));
}

void cardinality_merge(Call& call) {
  const HyperLogLogUnion all(call, call.words().subspan(1));
  KeyCell cell = call.open(call[1], Type::kString);
  hll::raise(cell, {});
  if (all.any_dense) hll::make_dense(cell);
  hll::raise_to(cell, all.registers);
  hll::cache_count(cell, std::nullopt);
  call.changed(call[1], KeyEvent::kString, "pfadd");
  call.reply().ok();
}

void cardinality_debug(Call& call) {
  KeyCell cell = call.open(call[2], Type::kString);
  if (!cell.exists()) refuse("The specified key does not exist");
  const hll::View view = to_hyperloglog(cell.value());
  Reply& reply = call.reply();
  if (call.is(1, "encoding")) return reply.status(view.is_sparse() ? "sparse" : "dense");
  if (call.is(1, "decode")) {
    if (!view.is_sparse()) refuse("HLL encoding is not sparse");
    std::string runs;
    view.for_each_run([&](const hll::Run& run) {
      runs += run.value != 0 ? fmt::format(" v:{},{}", run.value, run.length)
                             : fmt::format(" {}:{}", run.bytes == 1 ? 'z' : 'Z', run.length);
    });
    return reply.bulk(runs.substr(1));
  }
  if (!call.is(1, "todense") && !call.is(1, "getreg"))
    refuse(fmt::format("Unknown PFDEBUG subcommand '{}'", call[1]));
  const bool converted = hll::make_dense(cell);
  if (converted) call.changed_quietly(call[2]);
  if (call.is(1, "todense")) return reply.integer(converted ? 1 : 0);
  reply.array(hll::kRegisters);
  for (const uint8_t value : registers_of(cell.value())) reply.integer(value);
}

// Both encodings must hold what plain registers do, and count within six standard errors.
void cardinality_self_test(Call& call) {
  const double tolerance = 6 * 1.04 / std::sqrt(hll::kRegisters);
  DetachedValue cell(call.context(), Type::kString);
  hll::Registers expected{};
  for (int64_t added = 0, size = 1; size <= 1'000'000; size *= 10) {
    while (added < size) {
      const hll::Observation seen = hll::observe(NumberText(added++));
      hll::raise(cell, {&seen, 1});
      expected[seen.index] = std::max(expected[seen.index], seen.value);
    }
    if (registers_of(cell.value()) != expected ||
        std::abs(double(hll::estimate(expected)) / double(size) - 1) > tolerance) {
      refuse_with_code(fmt::format("TESTFAILED Wrong after {} elements", size));
    }
  }
  call.reply().ok();
}

}  // namespace

CommandFamily hyperloglog_commands() {
  constexpr uint32_t kGrows = kWrite | kDenyOom;
  // clang-format off
  static constexpr Command kCommands[] = {
    {"pfadd", cardinality_add, -2, kGrows | kFast, kAclHyperLogLog, {key_at(1, kKeyRW | kKeyInsert)}, "Adds elements to a HyperLogLog."},
    {"pfcount", cardinality_count, -2, kReadOnly | kMayReplicate, kAclHyperLogLog, {keys_in(1, -1, kKeyRW | kKeyAccess)}, "Estimates how many different elements HyperLogLogs have seen."},
    {"pfdebug", cardinality_debug, 3, kGrows | kAdmin, kAclHyperLogLog, {key_at(2, kKeyRW | kKeyAccess)}, "Shows or changes the encoding of a HyperLogLog."},
    {"pfmerge", cardinality_merge, -2, kGrows, kAclHyperLogLog, {key_at(1, kKeyRW | kKeyAccess | kKeyInsert), keys_in(2, -1, kKeyRO | kKeyAccess)}, "Adds what other HyperLogLogs have seen to one."},
    {"pfselftest", cardinality_self_test, 1, kAdmin, kAclHyperLogLog, {}, "Checks the HyperLogLog code."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
