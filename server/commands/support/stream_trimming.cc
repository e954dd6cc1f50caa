#include "server/commands/support/stream_trimming.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/numbers.h"
#include "server/core/client.h"
#include "server/store/types/encoding_limits.h"

namespace cowbell {

TrimOptions::TrimOptions(const Call& call, bool adds) {
  for (; end < call.size(); ++end) {
    const size_t more = call.size() - end - 1;
    if (more >= 1 && (call.is(end, "maxlen") || call.is(end, "minid"))) {
      read_threshold(call);
    } else if (more >= 1 && call.is(end, "limit")) {
      limit_ = to_integer(call[++end]);
      if (*limit_ < 0) refuse("The LIMIT argument must be >= 0.");
    } else if (!policy_ && reference_policy_at(call, end)) {
      policy_ = reference_policy_at(call, end);
    } else if (!adds) {
      refuse_syntax();
    } else if (call.is(end, "nomkstream")) {
      creates = false;
    } else if ((more >= 1 && call.is(end, "idmpauto")) || (more >= 2 && call.is(end, "idmp"))) {
      read_origin(call);
    } else {
      break;
    }
  }
}

void TrimOptions::read_threshold(const Call& call) {
  if (trim_) refuse("syntax error, MAXLEN and MINID options at the same time are not compatible");
  StreamTrim& trim = trim_.emplace();
  const bool by_size = call.is(end++, "maxlen");
  if (end + 1 < call.size() && (call[end] == "~" || call[end] == "="))
    trim.whole_blocks_only = call[end++] == "~";
  threshold_at_ = end;
  if (!by_size) {
    trim.min_id = to_stream_id(call[end]);
  } else if (const int64_t size = to_integer(call[end]); size >= 0) {
    trim.max_size = size;
  } else {
    refuse("The MAXLEN argument must be >= 0.");
  }
}

void TrimOptions::read_origin(const Call& call) {
  if (origin) refuse("syntax error, IDMP/IDMPAUTO specified multiple times");
  const std::string option = to_upper(call[end]);
  origin = {call[++end]};
  if (origin->producer.empty())
    refuse(fmt::format("syntax error, {} requires a non-empty producer ID", option));
  if (option == "IDMP") origin->message = call[++end];
  if (origin->message == "") refuse("syntax error, IDMP requires a non-empty idempotent ID");
}

void TrimOptions::settle(const Call& call, bool required) {
  if (limit_.value_or(0) != 0 && !trim_)
    refuse("syntax error, LIMIT cannot be used without specifying a trimming strategy");
  if (required && !trim_) refuse("syntax error, XTRIM must be called with a trimming strategy");
  if (call.client().is_replayed()) return;
  if (!trim_ || !trim_->whole_blocks_only) {
    if (limit_) refuse("syntax error, LIMIT cannot be used without the special ~ option");
    return;
  }
  const int64_t per_block = std::min<int64_t>(call.context().limits.stream_node_max_entries, 10000);
  const int64_t most = limit_.value_or(100 * (per_block > 0 ? per_block : 100));
  if (most != 0) trim_->most = most;
}

// As in Redis, it goes entry by entry even with "~", and ends with the first block that holds an
// entry which is meant to stay.
std::vector<StreamId> TrimOptions::entries_to_trim(const StreamView& stream) const {
  std::vector<StreamId> ids;
  const auto excess = [&] {
    return std::max(stream.size() - ids.size(), trim_->max_size) - trim_->max_size;
  };
  const auto is_old = [&](StreamId id) { return !trim_->min_id || id < *trim_->min_id; };
  stream.blocks().walk(0, Direction::kForward, [&](const StreamBlock& block) {
    if (ids.size() + block.live() > trim_->most) return false;
    const bool is_whole = block.live() <= excess() && is_old(block.final_id());
    block.walk(Direction::kForward, [&](const StreamEntry& entry) {
      if (excess() == 0 || !is_old(entry.id)) return false;
      if (policy_ != ReferencePolicy::kRespect || !is_referenced(stream, entry.id))
        ids.push_back(entry.id);
      return true;
    });
    return is_whole;
  });
  return ids;
}

size_t TrimOptions::trim(Call& call, StreamEditor& stream) const {
  if (!trim_) return 0;
  if (keeps_references()) {
    const size_t erased = stream.trim(*trim_);
    if (erased != 0) call.changed(call[1], KeyEvent::kStream, "xtrim", erased);
    return erased;
  }
  const std::vector<StreamId> ids = entries_to_trim(stream.view());
  if (ids.empty()) return 0;
  if (policy_ == ReferencePolicy::kDelete) drop_references(call, stream, ids);
  for (const StreamId id : ids) stream.trim_one(id);
  call.changed(call[1], KeyEvent::kStream, "xtrim", ids.size());
  const StreamView rest = stream.view();
  if (rest.size() == 0 || rest.first_id() > ids.back()) {
    call.log_as({"XTRIM", call[1], "MAXLEN", NumberText(static_cast<int64_t>(rest.size()))});
  } else if (const std::optional<StreamId> next = ids.back().next()) {
    call.log_as({"XTRIM", call[1], "MINID", next->text(), "ACKED"});
  } else {
    call.log_as({"XTRIM", call[1], "MAXLEN", "0", "ACKED"});
  }
  return ids.size();
}

std::vector<std::string> TrimOptions::logged_words(const Call& call,
                                                   const StreamView& stream) const {
  const std::string size = std::to_string(stream.size());
  std::vector<std::string> words(call.words().begin(), call.words().begin() + end);
  // No MINID is past the greatest ID.
  if (policy_ || origin ||
      (trim_ && trim_->min_id && trim_->whole_blocks_only && stream.size() == 0)) {
    words.resize(2);
    if (trim_ && keeps_references()) words.insert(words.end(), {"MAXLEN", size});
  } else if (trim_ && trim_->whole_blocks_only) {
    words[threshold_at_ - 1] = "=";
    words[threshold_at_] = trim_->min_id ? stream.first_id().text() : size;
  }
  return words;
}

}  // namespace cowbell
