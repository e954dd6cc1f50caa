#include "agent/watch/storm_watch.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "agent/model/units.h"
#include "agent/watch/record_store.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kKeysSampled = 200;
constexpr int64_t kMostClientsListed = 2000;
constexpr int64_t kCalmSamplePeriodUs = 60'000'000;
// Polls come faster during saves and stalls. A rate over so short a time would be noise.
constexpr int64_t kShortestIntervalUs = 900'000;
constexpr int64_t kRestAfterRefusalUs = 300'000'000;

template <typename Answer, typename Question>
Status ask_unless_resting(int64_t now_us, int64_t& due_us, std::optional<Answer>& answer,
                          Question question) {
  if (now_us < due_us) return {};
  Result<Answer> asked = question();
  if (asked) {
    answer = std::move(*asked);
  } else if (asked.error().code == EACCES) {
    due_us = now_us + kRestAfterRefusalUs;
  } else {
    return Failure(asked.error());
  }
  return {};
}

// A Redis that is over its limit evicts for half a millisecond before each command, so a long
// pipeline would stall it.
Result<std::vector<ServerReply>> ask_in_short_pipelines(
    const AskServer& ask, const std::vector<ServerCommand>& commands) {
  constexpr ptrdiff_t kLongestPipeline = 8;
  std::vector<ServerReply> replies;
  for (auto from = commands.begin(); from != commands.end();) {
    const auto to = from + std::min(kLongestPipeline, commands.end() - from);
    const Result<std::vector<ServerReply>> some = ask(std::vector<ServerCommand>(from, to));
    COWBELL_TRY(some);
    replies.insert(replies.end(), some->begin(), some->end());
    from = to;
  }
  return replies;
}

}  // namespace

StormWatch::StormWatch(const std::string& target, int prefix_depth, RecordStore& store)
    : target_(target), store_(store), tracker_(target, prefix_depth), storms_{store.storms()} {}

bool StormWatch::wants_calm_samples(const ServerPoll& poll) const {
  const Info& info = poll.info;
  if (info.text("maxmemory_policy") == "noeviction" || info.integer("maxmemory").value_or(0) == 0 ||
      info.text("role") != "master" || info.flag("loading")) {
    return false;
  }
  return poll.monotonic_us - sampled_us_ >= kCalmSamplePeriodUs ||
         std::abs(info.keys() - keys_when_sampled_) > keys_when_sampled_ / 5;
}

Status StormWatch::take_samples(const ServerPoll& poll, const AskServer& ask,
                                StormSamples& samples) {
  const int64_t now_us = poll.monotonic_us;
  const bool stormy = tracker_.is_stormy(poll);
  const std::optional<int64_t> period = poll.info.integer("keystats_period");
  if (period && !stormy) {
    period_ = *period;
    return {};
  }
  if (period) {
    COWBELL_TRY(ask_unless_resting(now_us, flow_due_us_, samples.flow,
                                   [&] { return read_flow_samples(ask, period_); }));
    if (samples.flow) period_ = samples.flow->period;
  }
  if (!stormy && !wants_calm_samples(poll)) return {};
  sampled_us_ = now_us;
  keys_when_sampled_ = poll.info.keys();
  if (poll.info.integer("connected_clients").value_or(0) <= kMostClientsListed) {
    COWBELL_TRY(ask_unless_resting(now_us, clients_due_us_, samples.clients,
                                   [&] { return read_clients(ask); }));
  }
  if (period) return {};
  const auto ask_gently = [&](const std::vector<ServerCommand>& commands) {
    return ask_in_short_pipelines(ask, commands);
  };
  return ask_unless_resting(now_us, keys_due_us_, samples.keys,
                            [&] { return sample_keys(ask_gently, poll.info, kKeysSampled); });
}

Status StormWatch::polled(const StormTracker::Poll& poll, const AskServer& ask) {
  if (poll->monotonic_us < poll_due_us_) return {};
  poll_due_us_ = poll->monotonic_us + kShortestIntervalUs;
  StormSamples samples;
  Status asked = take_samples(*poll, ask, samples);
  keep(tracker_.polled(poll, samples));
  return asked;
}

void StormWatch::server_lost() {
  keep(tracker_.server_lost());
  keys_when_sampled_ = -1;
  poll_due_us_ = period_ = 0;
}

void StormWatch::keep(const std::optional<StormRecord>& ended) {
  std::optional<StormRecord> ongoing = tracker_.ongoing();
  storms_.ongoing = ongoing ? std::make_shared<StormRecord>(std::move(*ongoing)) : nullptr;
  if (!ended) return;
  ++storms_.counts[size_t(ended->cause)];
  storms_.evicted_keys[size_t(ended->cause)] += ended->evicted_keys;
  store_.add(*ended);
  storms_.ended = store_.storms();
  log::notice("{}: a storm evicted {} keys in {}: {}", target_, ended->evicted_keys,
              duration_text(ended->duration_seconds), name_of(ended->cause));
}

}  // namespace cowbell::agent
