// Entries that a group has delivered and that await acknowledgement: listing and claiming them.

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "server/commands/support/stream_access.h"
#include "server/core/client.h"
#include "server/core/command.h"

namespace cowbell {
namespace {

const StreamGroup& read_required_group(const Call& call) {
  const StreamGroup* group = find_stream_group(call.read(call[1], Type::kStream), call[2]);
  if (group == nullptr) refuse_missing_key_or_group(call[1], call[2]);
  return *group;
}

// An entry that XNACK has released is anyone's at once.
bool is_idle_for(const Call& call, const PendingEntry& entry, int64_t least_ms) {
  return entry.is_released() || idle_ms_since(call, entry.delivered_ms) >= least_ms;
}

void pending_acknowledge(Call& call) {
  if (find_stream_group(call.read(call[1], Type::kStream), call[2]) == nullptr)
    return call.reply().integer(0);
  std::vector<StreamId> ids;
  for (const std::string_view word : call.words().subspan(3)) ids.push_back(to_stream_id(word));
  KeyCell cell(call.database(), call[1], call.database().peek(call[1]));
  GroupEditor group = StreamEditor(cell).edit_group(call[2]).value();
  int64_t acknowledged = 0;
  for (const StreamId id : ids) acknowledged += group.acknowledge(id) ? 1 : 0;
  if (acknowledged != 0) call.changed_everything(acknowledged);
  call.reply().integer(acknowledged);
}

void reply_pending_summary(Reply& reply, const StreamGroup& group) {
  reply.array(4);
  reply.integer(static_cast<int64_t>(group.pending.size()));
  if (group.pending.empty()) {
    reply.null();
    reply.null();
    return reply.null_array();
  }
  reply_stream_id(reply, group.pending[0].id);
  reply_stream_id(reply, group.pending.back().id);
  const Reply::Deferred start = reply.defer();
  size_t busy = 0;
  group.consumers.for_each([&](const StreamConsumer& consumer) {
    if (consumer.pending.empty()) return;
    ++busy;
    reply.array(2);
    reply.bulk(consumer.name());
    reply.bulk_integer(static_cast<int64_t>(consumer.pending.size()));
  });
  reply.finish(start, busy);
}

void pending_list(Call& call) {
  Reply& reply = call.reply();
  if (call.size() == 3) return reply_pending_summary(reply, read_required_group(call));
  if (call.size() < 6 || call.size() > 9) refuse_syntax();
  const size_t range_at = call.is(3, "idle") ? 5 : 3;
  const int64_t least_idle_ms = range_at == 5 ? to_integer(call[4]) : 0;
  if (call.size() < range_at + 3) refuse_syntax();
  const int64_t most = to_integer(call[range_at + 2]);
  const StreamId first = to_range_start(call[range_at]);
  const StreamId last = to_range_end(call[range_at + 1]);

  const StreamGroup& group = read_required_group(call);
  const StreamConsumer* consumer = nullptr;
  if (range_at + 3 < call.size()) {
    consumer = group.find_consumer(call[range_at + 3]);
    if (consumer == nullptr) return reply.array(0);
  }
  const Reply::Deferred start = reply.defer();
  int64_t count = 0;
  group.walk_pending(first, consumer, [&](const PendingEntry& entry) {
    if (count >= most || entry.id > last) return false;
    if (!is_idle_for(call, entry, least_idle_ms)) return true;
    ++count;
    reply.array(4);
    reply_stream_id(reply, entry.id);
    reply.bulk(entry.consumer());
    reply.integer(entry.is_released() ? -1 : idle_ms_since(call, entry.delivered_ms));
    reply.integer(static_cast<int64_t>(entry.deliveries));
    return true;
  });
  reply.finish(start, count);
}

// What XCLAIM and XAUTOCLAIM are asked to do with each entry.
struct Claim {
  enum class Outcome { kLeft, kClaimed, kGone };
  static constexpr int64_t kCountsOn = -1;

  explicit Claim(const Call& call)
      : least_idle_ms(to_integer(call[4], call.name() == "xclaim"
                                              ? "Invalid min-idle-time argument for XCLAIM"
                                              : "Invalid min-idle-time argument for XAUTOCLAIM")),
        delivered_ms(call.now_ms()) {}

  void read_option(const Call& call, size_t& i) {
    const auto takes = [&](std::string_view option) {
      return i + 1 < call.size() && call.is(i, option);
    };
    if (call.is(i, "force")) {
      forces = true;
    } else if (call.is(i, "justid")) {
      only_ids = true;
    } else if (takes("idle")) {
      const int64_t idle_ms = to_integer(call[++i], "Invalid IDLE option argument for XCLAIM");
      delivered_ms = idle_ms < 0 ? -1 : call.now_ms() - idle_ms;
    } else if (takes("time")) {
      delivered_ms = to_integer(call[++i], "Invalid TIME option argument for XCLAIM");
    } else if (takes("retrycount")) {
      const int64_t count = to_integer(call[++i], "Invalid RETRYCOUNT option argument for XCLAIM");
      // A count that has wrapped around comes back from the log.
      deliveries = count >= 0 || call.client().is_replayed() ? count : kCountsOn;
    } else if (takes("lastid")) {
      last_id = to_stream_id(call[++i]);
    } else {
      refuse(fmt::format("Unrecognized XCLAIM option '{}'", call[i]));
    }
    if (delivered_ms < 0 || delivered_ms > call.now_ms()) delivered_ms = call.now_ms();
  }

  // Replies with the entry if it is claimed.
  Outcome apply(const Call& call, ConsumerSession& session, StreamId id, Reply& reply) const {
    const PendingEntry* pending = session.group().find_pending(id);
    const std::optional<StreamEntry> entry = session.stream().find(id);
    if (pending != nullptr && !entry) {
      session.forget(id);
      return Outcome::kGone;
    }
    // A rewritten log has no other way to say that a deleted entry is still pending.
    const bool restores = call.client().kind == Client::Kind::kLog && only_ids;
    if (pending != nullptr ? !is_idle_for(call, *pending, least_idle_ms)
                           : !forces || (!entry && !restores)) {
      return Outcome::kLeft;
    }
    entry && !only_ids ? reply_stream_entry(reply, *entry) : reply_stream_id(reply, id);
    const uint64_t before = pending != nullptr ? pending->deliveries : 1;
    session.deliver(id, delivered_ms,
                    deliveries != kCountsOn ? deliveries
                    : only_ids              ? before
                                            : one_more_delivery(before));
    session.set_active();
    // Readers that wait with CLAIM may now have an entry sooner.
    call.wake_waiters_at(call[1], call.now_ms());
    return Outcome::kClaimed;
  }

  int64_t least_idle_ms;
  int64_t delivered_ms;
  int64_t deliveries = kCountsOn;
  StreamId last_id;
  bool forces = false;
  bool only_ids = false;
};

void pending_claim(Call& call) {
  read_required_group(call);
  Claim claim(call);
  std::vector<StreamId> ids;
  size_t i = 5;
  for (std::optional<StreamId> id; i < call.size() && (id = parse_stream_id(call[i])); ++i)
    ids.push_back(*id);
  for (; i < call.size(); ++i) claim.read_option(call, i);

  ConsumerSession session(call, call[1], call[2], call[3]);
  const GroupPosition position = session.group().position;
  if (claim.last_id > position.last_delivered)
    session.move_to({claim.last_id, position.entries_read});
  const Reply::Deferred start = call.reply().defer();
  size_t claimed = 0;
  for (const StreamId id : ids)
    claimed += claim.apply(call, session, id, call.reply()) == Claim::Outcome::kClaimed ? 1 : 0;
  call.reply().finish(start, claimed);
  session.finish();
}

void pending_claim_idle(Call& call) {
  constexpr int64_t kLooksPerEntry = 10;
  const Entry* entry = call.read(call[1]);
  Claim claim(call);
  const StreamId first = to_range_start(call[5]);
  int64_t wanted = 100;
  for (size_t i = 6; i < call.size(); ++i) {
    if (call.is(i, "count") && i + 1 < call.size()) {
      wanted = to_integer_in(call[++i], 1, INT64_MAX / 16, "COUNT must be > 0");
    } else if (call.is(i, "justid")) {
      claim.only_ids = true;
    } else {
      refuse_syntax();
    }
  }
  if (entry != nullptr && entry->type() != Type::kStream) refuse_wrong_type();
  if (entry == nullptr || find_stream_group(entry->value(), call[2]) == nullptr)
    refuse_missing_key_or_group(call[1], call[2]);

  ConsumerSession session(call, call[1], call[2], call[3]);
  const RankedTree<PendingEntry>& pending = session.group().pending;
  size_t rank = pending.count_while([first](const PendingEntry& each) { return each.id < first; });
  // The cursor comes first in the reply and is known last, so the entries are written aside.
  Reply& reply = call.reply();
  Reply entries;
  entries.set_resp3(reply.resp3());
  std::vector<StreamId> gone;
  int64_t claimed = 0;
  for (int64_t looks = wanted * kLooksPerEntry;
       looks > 0 && claimed + std::ssize(gone) < wanted && rank < pending.size(); --looks) {
    const StreamId id = pending[rank].id;
    const Claim::Outcome outcome = claim.apply(call, session, id, entries);
    if (outcome == Claim::Outcome::kGone) {
      gone.push_back(id);
    } else {
      claimed += outcome == Claim::Outcome::kClaimed ? 1 : 0;
      ++rank;
    }
  }
  session.finish();
  reply.array(3);
  reply_stream_id(reply, rank < pending.size() ? pending[rank].id : StreamId());
  reply.array(claimed);
  if (claimed != 0) reply.raw(entries.buffer().view());
  reply.array(gone.size());
  for (const StreamId id : gone) reply_stream_id(reply, id);
}

}  // namespace

CommandFamily stream_pending_commands() {
  constexpr KeySpec kUpdates = key_at(1, kKeyRW | kKeyUpdate);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"xack", pending_acknowledge, -4, kWrite | kFast, kAclStream, {kUpdates}, "Acknowledges entries that a group delivered."},
    {"xautoclaim", pending_claim_idle, -6, kWrite | kFast, kAclStream, {key_at(1, kKeyRW | kKeyDelete)}, "Finds idle pending entries and gives them to a consumer."},
    {"xclaim", pending_claim, -6, kWrite | kFast, kAclStream, {kUpdates}, "Gives pending entries to another consumer."},
    {"xpending", pending_list, -3, kReadOnly, kAclStream, {key_at(1, kKeyRO | kKeyAccess)}, "Lists the entries that await acknowledgement."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
