// XCFGSET and XIDMPRECORD, which go with XADD IDMP.

#include <fmt/core.h>

#include "server/commands/data_commands.h"
#include "server/commands/support/stream_access.h"
#include "server/core/client.h"

namespace cowbell {
namespace {

KeyCell open_existing_stream(const Call& call) {
  KeyCell cell = call.open(call[1], Type::kStream);
  if (!cell.exists()) refuse("no such key");
  return cell;
}

void stream_configure(Call& call) {
  KeyCell cell = open_existing_stream(call);
  std::optional<int64_t> seconds;
  std::optional<int64_t> per_producer;
  for (size_t i = 2; i < call.size(); i += 2) {
    const bool is_duration = call.is(i, "idmp-duration");
    if ((!is_duration && !call.is(i, "idmp-maxsize")) || i + 1 == call.size()) refuse_syntax();
    std::optional<int64_t>& limit = is_duration ? seconds : per_producer;
    if (limit) refuse(fmt::format("{} specified multiple times", to_upper(call[i])));
    limit = to_integer(call[i + 1]);
    const int64_t most = is_duration ? 86400 : 10000;
    if (*limit < 1 || *limit > most) {
      refuse(fmt::format("{} must be between 1 and {} {}", to_upper(call[i]), most,
                         is_duration ? "seconds" : "entries"));
    }
  }
  if (call.size() == 2) refuse("At least one parameter must be specified");

  StreamEditor stream(cell);
  StreamIdempotence& idempotence = idempotence_of(call, stream);
  const StreamIdempotence::Limits wanted{seconds.value_or(idempotence.limits.seconds),
                                         per_producer.value_or(idempotence.limits.per_producer)};
  if (std::exchange(idempotence.limits, wanted) != wanted) idempotence.forget_all(stream.account());
  call.changed_quietly(call[1]);
  call.reply().ok();
}

void stream_record_message(Call& call) {
  const StreamId id = to_stream_id(call[4]);
  if (call[2].empty()) refuse("producer ID must be non-empty");
  if (call[3].empty()) refuse("idempotent ID must be non-empty");
  KeyCell cell = open_existing_stream(call);
  // A message is remembered after its entry has gone, and a rewritten log must be able to say so.
  if (!StreamView(cell.value()).find(id) && !call.client().is_replayed())
    refuse("No such message in stream");
  const auto known = StreamView(cell.value()).idempotence().find(call[2], call[3], call.now_ms());
  if (known && known != id && !call.client().is_replayed())
    refuse("IID already exists for this producer with a different stream ID");
  call.reply().ok();
  if (known == id) return;
  StreamEditor stream(cell);
  StreamIdempotence& idempotence = idempotence_of(call, stream);
  idempotence.remember(stream.account(), call[2], call[3], id);
  ++idempotence.counters.added;
  call.changed_quietly(call[1]);
}

}  // namespace

CommandFamily stream_idempotence_commands() {
  constexpr KeySpec kUpdates = key_at(1, kKeyRW | kKeyUpdate);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"xcfgset", stream_configure, -2, kWrite | kFast, kAclStream, {kUpdates}, "Sets how long, and how many, messages a stream remembers for XADD IDMP."},
    {"xidmprecord", stream_record_message, 5, kWrite | kDenyOom | kFast, kAclStream, {kUpdates}, "Has a stream remember that a producer's message became an entry."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
