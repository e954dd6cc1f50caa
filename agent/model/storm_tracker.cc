#include "agent/model/storm_tracker.h"

#include <algorithm>
#include <utility>

#include "agent/model/server_figures.h"
#include "agent/model/units.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

// An interval is part of a storm if its evictions pass all three.
constexpr double kTimesUsualEvictions = 3;
constexpr double kShareOfKeysPerSecond = 0.0005;
constexpr double kFewestEvictionsPerSecond = 3;
// A storm is recorded once it has passed both.
constexpr double kFewestVictims = 100;
constexpr double kLeastShareOfKeysLost = 0.01;

constexpr int64_t kCalmUsToEndStorm = 2'500'000;
// After this long it is the usual rate.
constexpr int64_t kLongestStormUs = 600'000'000;
constexpr size_t kCalmIntervalsKept = 300;
constexpr size_t kIntervalsOfHitRatio = 60;

double figure_of(const ServerPoll& poll, std::string_view field) {
  return poll.info.number(field).value_or(0);
}

double rise_or_zero(const ServerPoll& before, const ServerPoll& after, std::string_view field) {
  return rise(before, after, field).value_or(0);
}

// In Redis 7 the field goes on to count what slow replicas hold, which maxmemory leaves out.
double counted_backlog_bytes(const ServerPoll& poll) {
  const double bytes = figure_of(poll, "mem_replication_backlog");
  return std::min(bytes, poll.info.number("repl_backlog_size").value_or(bytes));
}

std::optional<double> share_of_hits(double hits, double misses) {
  return hits + misses > 0 ? std::optional(hits / (hits + misses)) : std::nullopt;
}

void describe_victims(const Info& before, const Info& after, StormRecord& storm) {
  const Info earlier = Info::parse_pairs(before.text("evicted_idle_seconds"));
  const Info later = Info::parse_pairs(after.text("evicted_idle_seconds"));
  const auto risen = [&](std::string_view field) {
    return std::max(later.number(field).value_or(0) - earlier.number(field).value_or(0), 0.0);
  };
  if (risen("inf") == 0) return;
  storm.victim_mean_idle_seconds = risen("sum") / risen("inf");
  std::map<double, double> up_to;  // The server's buckets include those below them.
  for (const auto& [field, value] : later.fields()) {
    if (const auto bound = parse_int64(field)) up_to[double(*bound)] = risen(field);
  }
  double below = 0;
  for (const auto& [seconds, keys] : up_to) {
    storm.victim_idle.push_back({seconds, int64_t(keys - std::exchange(below, keys))});
  }
  storm.victim_idle.push_back({std::nullopt, int64_t(risen("inf") - below)});
}

std::vector<CommandCalls> busiest_writes(const Info& before, const Info& after) {
  constexpr size_t kMostCommands = 3;
  std::vector<CommandCalls> commands;
  for (const Info::Row& row : after.rows("cmdstat_")) {
    if (!adds_data(row.name)) continue;
    const Info earlier = Info::parse_pairs(before.text("cmdstat_" + row.name));
    const double calls =
        row.values.number("calls").value_or(0) - earlier.number("calls").value_or(0);
    if (calls > 0) commands.push_back({plain_text(row.name, 32), int64_t(std::min(calls, 0x1p62))});
  }
  std::ranges::sort(commands, std::greater(), &CommandCalls::calls);
  commands.resize(std::min(commands.size(), kMostCommands));
  return commands;
}

}  // namespace

StormTracker::Interval StormTracker::between(const ServerPoll& before, const ServerPoll& after) {
  const double evicted = rise_or_zero(before, after, "evicted_keys");
  return {.seconds = std::max(double(after.monotonic_us - before.monotonic_us) / 1e6, 1e-3),
          .evicted = evicted,
          .new_keys = double(after.info.keys()) - double(before.info.keys()) + evicted +
                      rise_or_zero(before, after, "expired_keys"),
          .received_bytes = rise_or_zero(before, after, "total_net_input_bytes"),
          .hits = rise_or_zero(before, after, "keyspace_hits"),
          .misses = rise_or_zero(before, after, "keyspace_misses")};
}

// The median, which a short burst in calm times does not move.
std::optional<double> StormTracker::usual_rate(double Interval::*count) const {
  if (calm_.empty()) return std::nullopt;
  std::vector<double> rates;
  for (const Interval& interval : calm_) rates.push_back(interval.*count / interval.seconds);
  const auto middle = rates.begin() + int64_t(rates.size() - 1) / 2;
  std::ranges::nth_element(rates, middle);
  return *middle;
}

std::optional<double> StormTracker::recent_hit_ratio() const {
  double hits = 0;
  double misses = 0;
  for (size_t index = calm_.size() - std::min(calm_.size(), kIntervalsOfHitRatio);
       index < calm_.size(); ++index) {
    hits += calm_[index].hits;
    misses += calm_[index].misses;
  }
  return share_of_hits(hits, misses);
}

// False after a restart or CONFIG RESETSTAT, and after loading, whose keys nobody wrote.
bool StormTracker::follows_on(const ServerPoll& poll) const {
  return previous_ && !previous_->info.flag("loading") &&
         previous_->info.text("run_id") == poll.info.text("run_id") &&
         figure_of(poll, "evicted_keys") >= figure_of(*previous_, "evicted_keys");
}

bool StormTracker::is_surge(const ServerPoll& poll) const {
  const Interval interval = between(*previous_, poll);
  if (interval.evicted == 0) return false;
  const ServerPoll& calm = open_ ? *open_->before : *previous_;
  const double lifelong =
      figure_of(calm, "evicted_keys") / std::max(figure_of(calm, "uptime_in_seconds"), 1.0);
  return interval.evicted / interval.seconds >=
         std::max({kTimesUsualEvictions * usual_rate(&Interval::evicted).value_or(lifelong),
                   kShareOfKeysPerSecond * double(previous_->info.keys()),
                   kFewestEvictionsPerSecond});
}

bool StormTracker::is_stormy(const ServerPoll& poll) const {
  return follows_on(poll) && (open_ || is_surge(poll));
}

std::optional<StormRecord> StormTracker::polled(const Poll& poll, const StormSamples& samples) {
  std::optional<StormRecord> ended;
  if (!follows_on(*poll)) {
    ended = end_storm();
    previous_ = nullptr;
  } else if (const bool surge = is_surge(*poll); surge || open_) {
    if (!open_) {
      open_.emplace(OpenStorm{lead_ ? lead_ : previous_, previous_, poll,
                              StormWitnesses(calm_samples_, prefix_depth_)});
    }
    if (surge) open_->last = poll;
    open_->witnesses.add(samples);
    open_->intervals.push_back(between(*previous_, *poll));
    if (open_->intervals.size() > kCalmIntervalsKept) open_->intervals.pop_front();
    open_->peak_backlog_bytes = std::max(open_->peak_backlog_bytes, counted_backlog_bytes(*poll));
    open_->peak_output_bytes =
        std::max(open_->peak_output_bytes, figure_of(*poll, "client_recent_max_output_buffer"));
    if (poll->monotonic_us - open_->before->monotonic_us >= kLongestStormUs) {
      std::deque<Interval> usual = std::move(open_->intervals);
      ended = end_storm();
      calm_ = std::move(usual);
    } else if (poll->monotonic_us - open_->last->monotonic_us >= kCalmUsToEndStorm) {
      ended = end_storm();
    }
  } else {
    calm_.push_back(between(*previous_, *poll));
    if (calm_.size() > kCalmIntervalsKept) calm_.pop_front();
  }
  if (!open_ && samples.keys) calm_samples_.keys = samples.keys;
  if (!open_ && samples.clients) calm_samples_.clients = samples.clients;
  lead_ = std::exchange(previous_, poll);
  return ended;
}

std::optional<StormRecord> StormTracker::server_lost() {
  std::optional<StormRecord> ended = end_storm();
  lead_ = previous_ = nullptr;
  calm_samples_ = {};
  return ended;
}

std::optional<StormRecord> StormTracker::end_storm() {
  std::optional<StormRecord> storm = ongoing();
  if (storm) storm->ongoing = false;
  open_.reset();
  return storm;
}

StormClues StormTracker::clues_to(const OpenStorm& storm) const {
  const ServerPoll& lead = *storm.lead;
  const ServerPoll& before = *storm.before;
  const ServerPoll& last = *storm.last;
  const Interval whole = between(before, last);
  const auto without_ttl = [](const Info& info) {
    return double(info.keys()) - double(info.keys_with_ttl());
  };
  const auto surge = [&](double Interval::*count) {
    return whole.*count / whole.seconds / std::max(usual_rate(count).value_or(0), 1.0);
  };
  // A server that was empty before shows the size of its keys only afterwards.
  const ServerPoll& fuller =
      before.info.keys() * 2 >= int64_t(whole.evicted) || before.info.keys() >= last.info.keys()
          ? before
          : last;
  StormClues clues{
      .mean_key =
          figure_of(fuller, "used_memory_dataset") / std::max(double(fuller.info.keys()), 1.0),
      .volatile_policy = last.info.text("maxmemory_policy").starts_with("volatile"),
      .limit_before = figure_of(lead, "maxmemory"),
      .limit = figure_of(last, "maxmemory"),
      .backlog_growth = storm.peak_backlog_bytes - counted_backlog_bytes(lead),
      .client_output_growth =
          std::max(double(storm.witnesses.peak_output_bytes()),
                   storm.peak_output_bytes - figure_of(lead, "client_recent_max_output_buffer")),
      .client_input_growth = double(storm.witnesses.peak_input_bytes()),
      .received = whole.received_bytes,
      .sent = rise_or_zero(before, last, "total_net_output_bytes"),
      .written = storm.witnesses.written_bytes(),
      .new_keys = whole.new_keys,
      .new_keys_without_ttl = without_ttl(last.info) - without_ttl(before.info),
      .largest_key = storm.witnesses.largest_key(),
      .typical_key_growth = storm.witnesses.typical_key_growth(),
      .write_surge = std::max(surge(&Interval::new_keys), surge(&Interval::received_bytes))};
  clues.evicted = rise(before, last, "evicted_bytes").value_or(whole.evicted * clues.mean_key);
  const double bytes_per_victim = clues.evicted / whole.evicted;
  if (const auto keys = rise(before, last, "evicted_keys_overhead"))
    clues.forced_out_by_overhead = *keys * bytes_per_victim;
  if (const auto keys = rise(before, last, "evicted_keys_lowered_limit")) {
    clues.forced_out_by_limit = *keys * bytes_per_victim;
  } else {
    for (const ServerPoll* earlier : {&lead, &before}) {
      const double limit = figure_of(*earlier, "maxmemory");
      if (clues.limit == 0 || (limit != 0 && limit <= clues.limit)) continue;
      clues.forced_out_by_limit =
          std::max(clues.forced_out_by_limit, figure_of(*earlier, "used_memory") - clues.limit);
    }
  }
  return clues;
}

std::optional<StormRecord> StormTracker::ongoing() const {
  if (!open_) return std::nullopt;
  const ServerPoll& before = *open_->before;
  const ServerPoll& last = *open_->last;
  const Interval whole = between(before, last);
  if (whole.evicted < std::max(kFewestVictims, kLeastShareOfKeysLost * double(before.info.keys())))
    return std::nullopt;
  const StormClues clues = clues_to(*open_);
  const StormVerdict verdict = judge_storm(clues);
  StormRecord storm{.id = record_id(target_ + " storm", before.unix_ms),
                    .started_unix_ms = before.unix_ms,
                    .duration_seconds = whole.seconds,
                    .ongoing = true,
                    .cause = verdict.cause,
                    .evidence = verdict.evidence,
                    .policy = plain_text(last.info.text("maxmemory_policy"), 32),
                    .maxmemory_bytes = last.info.integer("maxmemory").value_or(0),
                    .keys_before = before.info.keys(),
                    .evicted_keys = int64_t(std::min(whole.evicted, 0x1p62)),
                    .evicted_bytes = int64_t(std::clamp(clues.evicted, 0.0, 0x1p62)),
                    .hit_ratio_before = recent_hit_ratio(),
                    .hit_ratio_during = share_of_hits(whole.hits, whole.misses),
                    .commands = busiest_writes(before.info, last.info),
                    .miss_curve = MissCurve::of(last.info)};
  describe_victims(before.info, last.info, storm);
  open_->witnesses.describe(storm);
  for (const auto& [field, is_estimate] : {std::pair{"cause", verdict.inferred},
                                           {"evicted_bytes", !last.info.number("evicted_bytes")},
                                           {"clients", !storm.clients.empty()},
                                           {"grown_prefixes", !storm.grown_prefixes.empty()},
                                           {"evicted_prefixes", !storm.evicted_prefixes.empty()},
                                           {"miss_curve", storm.miss_curve.has_value()}}) {
    if (is_estimate) storm.estimated.emplace_back(field);
  }
  return storm;
}

}  // namespace cowbell::agent
