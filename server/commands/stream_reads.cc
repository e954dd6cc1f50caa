// XREAD and XREADGROUP, which may wait for entries.

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "server/commands/support/stream_access.h"
#include "server/core/client.h"
#include "server/core/command.h"

namespace cowbell {
namespace {

// Stands for ">": whatever the group has not been given yet.
constexpr StreamId kUndelivered = StreamId::max();

class StreamRead {
 public:
  StreamRead(Call& call, bool for_group) : call_(call) {
    size_t i = 1;
    for (; i < call.size() && !(call.is(i, "streams") && i + 1 < call.size()); ++i)
      read_option(i, for_group);
    if (i == call.size()) refuse_syntax();
    const Arguments rest = call.words().subspan(i + 1);
    if (rest.size() % 2 != 0) {
      refuse(
          "Unbalanced XREAD list of streams: for each stream key an ID or '$' must be specified.");
    }
    if (for_group && !group_) refuse("Missing GROUP option for XREADGROUP");
    keys_ = rest.first(rest.size() / 2);
    id_words_ = rest.last(rest.size() / 2);
  }

  void run() {
    if (const std::optional<std::string_view> key = call_.ready_key()) return run_again(*key);
    std::vector<StreamId> after;
    for (size_t i = 0; i < keys_.size(); ++i) after.push_back(starting_point(i));

    Reply& reply = call_.reply();
    const Reply::Deferred start = reply.defer();
    size_t served = 0;
    for (size_t i = 0; i < keys_.size(); ++i)
      served += serve(keys_[i], call_.read(keys_[i], Type::kStream), after[i]) ? 1 : 0;
    if (served != 0) return reply.finish(start, served, outer_kind());
    if (!deadline_ms_ || !call_.may_block()) return reply.null_array();

    // "$" must go on meaning what it does now.
    std::vector<std::string> ids;
    for (size_t i = 0; i < keys_.size(); ++i)
      ids.push_back(id_words_[i] == "$" ? after[i].text() : std::string(id_words_[i]));
    std::vector<std::string_view> retry(call_.words().begin(), call_.words().end());
    std::copy(ids.begin(), ids.end(), retry.end() - std::ssize(ids));
    block(*deadline_ms_, retry);
  }

 private:
  void read_option(size_t& i, bool for_group) {
    const size_t more = call_.size() - i - 1;
    const auto require_group = [&](std::string_view option) {
      if (for_group) return;
      refuse(fmt::format("The {} option is only supported by XREADGROUP. You called XREAD instead.",
                         option));
    };
    if (more >= 1 && call_.is(i, "block")) {
      deadline_ms_ = to_expiry_time(call_[++i]);
    } else if (more >= 1 && call_.is(i, "count")) {
      const int64_t count = to_integer(call_[++i]);
      most_ = count > 0 ? count : SIZE_MAX;
    } else if (more >= 2 && call_.is(i, "group")) {
      require_group("GROUP");
      group_ = call_[++i];
      consumer_ = call_[++i];
    } else if (more >= 1 && call_.is(i, "claim")) {
      require_group("CLAIM");
      least_idle_ms_ = to_integer(call_[++i], "min-idle-time is not an integer or out of range");
      if (*least_idle_ms_ < 0) refuse("min-idle-time must be a positive integer");
    } else if (call_.is(i, "noack")) {
      require_group("NOACK");
      awaits_ack_ = false;
    } else {
      refuse_syntax();
    }
  }

  int64_t to_expiry_time(std::string_view word) const {
    const int64_t wait_ms = to_integer(word, "timeout is not an integer or out of range");
    if (wait_ms < 0) refuse("timeout is negative");
    if (call_.ready_key()) return 0;  // The first run's deadline stands.
    const bool is_endless = wait_ms == 0 || wait_ms > INT64_MAX - call_.now_ms();
    return is_endless ? 0 : call_.now_ms() + wait_ms;
  }

  // "$" comes after the last entry, and "+" just before it.
  static StreamId after_end(const std::optional<Value>& value, std::string_view word) {
    if (!value) return {};
    const StreamView stream(*value);
    if (word == "$") return stream.history().last_id;
    return stream.size() == 0 ? StreamId() : stream.blocks().back().last_live.previous().value();
  }

  // A group's readers all wait for its next entry, unless they also claim.
  void block(int64_t deadline_ms, Arguments retry = {}) {
    call_.block(keys_, Type::kStream, deadline_ms, retry, least_idle_ms_ ? std::nullopt : group_);
    for (const auto& [key, unix_ms] : claimable_at_) call_.wake_waiters_at(key, unix_ms);
  }

  StreamId starting_point(size_t i) const {
    const std::optional<Value> value = call_.read(keys_[i], Type::kStream);
    if (group_ && find_stream_group(value, *group_) == nullptr)
      refuse_missing_key_or_group(keys_[i], *group_, " in XREADGROUP with GROUP option");
    if (id_words_[i] == "$" || id_words_[i] == "+") {
      if (!group_) return after_end(value, id_words_[i]);
      refuse(fmt::format(
          "The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of "
          "this consumer by specifying a proper ID, or use the > ID to get new messages. The {0} "
          "ID "
          "would just return an empty result set.",
          id_words_[i]));
    }
    if (id_words_[i] != ">") return to_stream_id(id_words_[i]);
    if (group_) return kUndelivered;
    refuse(
        "The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> "
        "option.");
  }

  void run_again(std::string_view key) {
    constexpr size_t kMostAfterWaiting = 1000;
    if (most_ == SIZE_MAX) most_ = kMostAfterWaiting;
    const Entry* entry = call_.database().find(key);
    std::optional<Value> value;
    if (entry != nullptr && entry->type() == Type::kStream) value = entry->value();
    if (group_ && !value) refuse_with_code("UNBLOCKED the stream key no longer exists");
    if (group_ && find_stream_group(value, *group_) == nullptr)
      refuse_with_code("NOGROUP the consumer group this client was blocked on no longer exists");

    const size_t i = std::find(keys_.begin(), keys_.end(), key) - keys_.begin();
    const Reply::Deferred start = call_.reply().defer();
    const StreamId after = group_                ? kUndelivered
                           : id_words_[i] == "+" ? after_end(value, "+")
                                                 : to_stream_id(id_words_[i]);
    if (serve(key, value, after)) return call_.reply().finish(start, 1, outer_kind());
    block(0);
  }

  Reply::Aggregate outer_kind() const {
    return call_.reply().resp3() ? Reply::Aggregate::kMap : Reply::Aggregate::kArray;
  }

  static bool has_entries_after(const StreamView& stream, StreamId id) {
    return stream.size() != 0 && stream.blocks().back().last_live > id;
  }

  void begin_entries_of(std::string_view key) const {
    if (!call_.reply().resp3()) call_.reply().array(2);
    call_.reply().bulk(key);
  }

  // Replies with the key and its entries, unless there is nothing to say.
  bool serve(std::string_view key, const std::optional<Value>& value, StreamId after) {
    if (!value) return false;
    if (!group_) {
      const StreamView stream(*value);
      if (!has_entries_after(stream, after)) return false;
      begin_entries_of(key);
      reply_stream_range(call_.reply(), stream, after.next().value(), StreamId::max(), most_);
      return true;
    }
    ConsumerSession session(call_, key, *group_, consumer_);
    bool served = true;
    if (after == kUndelivered) {
      served = deliver_new(session, key);
    } else {
      begin_entries_of(key);
      deliver_again(session, after.next().value());
    }
    session.finish();
    return served;
  }

  // For CLAIM, the idlest first. If there are none, it notes when there will be one.
  std::vector<StreamId> claimable_entries(ConsumerSession& session, std::string_view key) {
    std::vector<StreamId> ids;
    if (!least_idle_ms_) return ids;
    session.order_by_idleness();
    session.group().by_idleness.walk(0, Direction::kForward, [&](const IdleEntry& pending) {
      if (!session.stream().find(pending.id)) return true;
      if (pending.delivered_ms >= 0 &&
          idle_ms_since(call_, pending.delivered_ms) < *least_idle_ms_) {
        if (*least_idle_ms_ <= INT64_MAX - pending.delivered_ms)
          claimable_at_.emplace_back(key, pending.delivered_ms + *least_idle_ms_);
        return false;
      }
      ids.push_back(pending.id);
      return ids.size() < most_;
    });
    return ids;
  }

  void reply_delivered(const StreamEntry& entry, int64_t idle_ms, uint64_t deliveries) const {
    reply_stream_entry(call_.reply(), entry, least_idle_ms_ ? 2 : 0);
    if (!least_idle_ms_) return;
    call_.reply().integer(idle_ms);
    call_.reply().integer(static_cast<int64_t>(deliveries));
  }

  bool deliver_new(ConsumerSession& session, std::string_view key) {
    const std::vector<StreamId> claimed = claimable_entries(session, key);
    const StreamView stream = session.stream();
    GroupPosition position = session.group().position;
    const bool has_new = has_entries_after(stream, position.last_delivered);
    if (claimed.empty() && !has_new) return false;

    begin_entries_of(key);
    const Reply::Deferred start = call_.reply().defer();
    for (const StreamId id : claimed) {
      const PendingEntry pending = *session.group().find_pending(id);
      reply_delivered(stream.find(id).value(), idle_ms_since(call_, pending.delivered_ms),
                      pending.deliveries);
      session.deliver(id, call_.now_ms(), one_more_delivery(pending.deliveries));
    }
    std::vector<StreamId> ids;
    if (has_new && claimed.size() < most_) {
      stream.walk(position.last_delivered.next().value(), StreamId::max(), Direction::kForward,
                  [&](const StreamEntry& entry) {
                    position = stream.advanced(position, entry.id);
                    reply_delivered(entry, 0, 0);
                    ids.push_back(entry.id);
                    return claimed.size() + ids.size() < most_;
                  });
    }
    call_.reply().finish(start, claimed.size() + ids.size());
    for (size_t i = 0; awaits_ack_ && i < ids.size(); ++i)
      session.deliver(ids[i], call_.now_ms(), 1);
    if (awaits_ack_ || !claimed.empty()) session.set_active();
    if (!ids.empty()) session.move_to(position);
    return true;
  }

  void deliver_again(ConsumerSession& session, StreamId first) {
    std::vector<PendingEntry> pending;
    session.group().walk_pending(first, session.group().find_consumer(consumer_),
                                 [&](const PendingEntry& entry) {
                                   pending.push_back(entry);
                                   return pending.size() < most_;
                                 });
    Reply& reply = call_.reply();
    reply.array(pending.size());
    for (const PendingEntry& each : pending) {
      if (const std::optional<StreamEntry> entry = session.stream().find(each.id)) {
        reply_stream_entry(reply, *entry);
        session.deliver(each.id, call_.now_ms(), one_more_delivery(each.deliveries));
      } else {
        reply.array(2);
        reply_stream_id(reply, each.id);
        reply.null_array();
      }
    }
  }

  Call& call_;
  Arguments keys_;
  Arguments id_words_;
  std::optional<std::string_view> group_;
  std::string_view consumer_;
  std::optional<int64_t> deadline_ms_;
  size_t most_ = SIZE_MAX;  // From each stream.
  bool awaits_ack_ = true;
  std::optional<int64_t> least_idle_ms_;  // CLAIM.
  std::vector<std::pair<std::string_view, int64_t>> claimable_at_;
};

template <bool kForGroup>
void stream_read(Call& call) {
  StreamRead(call, kForGroup).run();
}

// It must skip options as StreamRead does, or a group named "streams" would hide the keys from
// ACLs.
void find_stream_read_keys(Arguments words, KeyVisitor& visitor) {
  size_t i = 1;
  while (i < words.size() && !equals_ignoring_case(words[i], "streams")) {
    i += equals_ignoring_case(words[i], "group")   ? 3
         : equals_ignoring_case(words[i], "noack") ? 1
                                                   : 2;
  }
  if (i >= words.size()) return;
  for (const std::string_view key : words.subspan(i + 1, (words.size() - i - 1) / 2))
    visitor.visit(key, kKeyRO | kKeyAccess);
}

}  // namespace

CommandFamily stream_reads_commands() {
  constexpr KeySpec kReads = keys_unknown(kKeyRO | kKeyAccess);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"xread", stream_read<false>, -4, kReadOnly | kBlocking, kAclStream, {kReads}, "Gives the entries after an ID, and may wait for some.", find_stream_read_keys},
    {"xreadgroup", stream_read<true>, -7, kWrite | kBlocking, kAclStream, {kReads}, "Delivers entries to a group's consumer, and may wait for some.", find_stream_read_keys},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
