#include "server/features/diagnostics/hot_keys.h"

#include <sys/resource.h>

#include <algorithm>

#include "common/clock.h"
#include "common/random.h"
#include "server/core/command_table.h"
#include "server/formats/resp/reply.h"

namespace cowbell {

void HeaviestKeys::add(std::string_view key, uint64_t amount) {
  constexpr size_t kMostKeys = 4096;
  constexpr size_t kMostKeyBytes = size_t{8} << 20;
  if (const auto known = sums_.find(key); known != sums_.end()) {
    known->second += amount;
    return;
  }
  if (sums_.size() == kMostKeys || key_bytes_ > kMostKeyBytes) {
    const std::vector<Sum> heavier = top(sums_.size() / 2);
    sums_ = decltype(sums_)(heavier.begin(), heavier.end());
    key_bytes_ = 0;
    for (const auto& [kept, sum] : sums_) key_bytes_ += kept.size();
  }
  sums_.emplace(key, amount);
  key_bytes_ += key.size();
}

std::vector<HeaviestKeys::Sum> HeaviestKeys::top(size_t count) const {
  std::vector<Sum> all(sums_.begin(), sums_.end());
  std::stable_sort(all.begin(), all.end(),
                   [](const Sum& left, const Sum& right) { return left.second > right.second; });
  all.resize(std::min(count, all.size()));
  return all;
}

HotKeys::Moment HotKeys::now() const {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto milliseconds = [](timeval time) { return time.tv_sec * 1000 + time.tv_usec / 1000; };
  return {clock_.unix_ms(), milliseconds(usage.ru_utime), milliseconds(usage.ru_stime)};
}

void HotKeys::start(const Options& options) {
  session_.emplace(Session{options, now()});
  observers_.set_observing(*this, true);
}

void HotKeys::stop() {
  session_->end = now();
  observers_.set_observing(*this, false);
}

void HotKeys::tick() {
  if (!active() || session_->options.seconds == 0) return;
  if (clock_.unix_ms() - session_->start.unix_ms >= session_->options.seconds * 1000) stop();
}

// A command's cost is shared evenly among its keys.
void HotKeys::after_request(const KnownCommand& command, Arguments words, int64_t microseconds,
                            size_t reply_bytes) {
  std::vector<std::string_view> keys;
  command.for_each_key(words,
                       [&](std::string_view key, uint16_t /*flags*/) { keys.push_back(key); });
  if (keys.empty()) return;
  Session& session = *session_;
  const size_t bytes = command_bytes(words) + reply_bytes;
  session.all_microseconds += microseconds;
  session.all_bytes += bytes;
  if (random_.below(session.options.sample_ratio) != 0) return;
  session.sampled_bytes += bytes;
  for (const std::string_view key : keys) {
    if (session.options.by_time) session.microseconds.add(key, microseconds / keys.size());
    if (session.options.by_traffic) session.bytes.add(key, bytes / keys.size());
  }
}

}  // namespace cowbell
