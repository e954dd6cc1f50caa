#include "agent/watch/target_watcher.h"

#include <pthread.h>

#include <cerrno>

#include "agent/model/forecast.h"
#include "agent/model/server_figures.h"
#include "agent/model/units.h"
#include "agent/sources/socket_owner.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

constexpr int kConnectTimeoutMs = 2000;
constexpr int64_t kReconnectUs = 250'000;
constexpr int64_t kRefusedRetryUs = 5'000'000;
constexpr int64_t kLongestDiscoveredRetryUs = 64'000'000;
constexpr int64_t kFindRetryUs = 60'000'000;
constexpr int64_t kPollPeriodUs = 1'000'000;
constexpr int64_t kSavePollPeriodUs = 250'000;
constexpr int64_t kSamplePeriodUs = 50'000;
constexpr int64_t kAmendPeriodUs = 2'000'000;
constexpr int64_t kIdleRoundUs = 100'000;
constexpr int64_t kStalledAfterUs = 1'000'000;
constexpr size_t kHistoryLength = 900;
// So all the discovered servers together get at most 125 rounds and 25 polls a second.
constexpr int64_t kRoundUsPerServer = 8000;
constexpr int64_t kPollUsPerServer = 40'000;
constexpr size_t kMostLoggedProblems = 8;

int patience_ms(const WatchOptions& options) {
  return static_cast<int>(StallThresholds::from(options.stall_threshold_ms).reply_us / 1000);
}

bool is_same_login(const Endpoint& one, const Endpoint& other) {
  return one.name() == other.name() && one.user == other.user && one.password == other.password &&
         one.owner.process == other.owner.process;
}

}  // namespace

TargetWatcher::TargetWatcher(TargetSpec spec, WatchOptions options, const Clock& clock,
                             Probes* probes, FlightRecorder& recorder, RecordStore store,
                             TimelineWatch timeline)
    : options_(std::move(options)),
      clock_(clock),
      draft_{.name = spec.name,
             .origin = spec.origin,
             .problem = kNotTriedYet,
             .history = std::make_shared<std::vector<Activity>>()},
      store_(std::move(store)),
      timeline_(std::move(timeline)),
      process_(options_.root, *options_.host, clock, probes, [this] { wake(); }),
      stalls_(recorder, process_, clock, spec.name,
              StallThresholds::from(options_.stall_threshold_ms), [this] { wake(); }),
      storms_(spec.name, options_.key_prefix_depth, store_),
      next_spec_(std::move(spec)),
      alive_at_us_(clock.monotonic_us()) {
  draft_.timeline = timeline_.timeline();
  take_spec();
  process_.refresh(draft_);
  publish();
  looked_ = false;
  thread_ = std::thread([this] { run(); });
}

TargetWatcher::~TargetWatcher() {
  request_stop();
  thread_.join();
}

void TargetWatcher::request_stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void TargetWatcher::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void TargetWatcher::reconfigure(TargetSpec spec) {
  const std::lock_guard lock(mutex_);
  next_spec_ = std::move(spec);
  woken_ = true;
  changed_.notify_all();
}

Endpoint TargetWatcher::endpoint() const {
  const std::lock_guard lock(mutex_);
  return endpoint_;
}

std::shared_ptr<const TargetState> TargetWatcher::state() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void TargetWatcher::await_first_look(int timeout_ms) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms), [&] { return looked_; });
}

bool TargetWatcher::rest(int64_t microseconds) {
  alive_at_us_ = clock_.monotonic_us();
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::microseconds(microseconds),
                    [&] { return stopping_ || woken_; });
  woken_ = false;
  return !stopping_;
}

int64_t TargetWatcher::round_us() const {
  const int64_t usual_us =
      link_ && options_.heartbeat_ms > 0 ? options_.heartbeat_ms * 1000 : kIdleRoundUs;
  return saves_.idle() ? std::max(usual_us, crowd_ * kRoundUsPerServer) : usual_us;
}

int64_t TargetWatcher::poll_period_us() const {
  return std::max(kPollPeriodUs, crowd_ * kPollUsPerServer);
}

void TargetWatcher::run() {
  pthread_setname_np(pthread_self(), "target");
  for (bool urgent = true; rest(urgent ? 1000 : round_us());) {
    take_spec();
    if (link_ || clock_.monotonic_us() >= connect_due_us_) {
      Status asked = link_ ? Status() : connect();
      if (asked) asked = ask_server();
      if (!asked && !stopping_) disconnected(asked.error());
    } else {
      watch_without_link();
    }
    urgent = link_ && (stalls_.wants_poll() || saves_.wants_poll() || link_->wants_poll());
    if (urgent) poll_due_us_ = 0;
  }
  amend_last_save(follow_kernel(), true);
  timeline_.finish(clock_.unix_ms());
  stalls_.finish(draft_, store_);
  storms_.server_lost();
}

void TargetWatcher::take_spec() {
  {
    const std::lock_guard lock(mutex_);
    if (!next_spec_) return;
    spec_ = *std::exchange(next_spec_, std::nullopt);
    const auto same =
        std::find_if(spec_.endpoints.begin(), spec_.endpoints.end(),
                     [&](const Endpoint& each) { return is_same_login(each, endpoint_); });
    if (same != spec_.endpoints.end()) {
      endpoint_ = *same;
    } else {
      endpoint_ = spec_.endpoints.empty() ? Endpoint() : spec_.endpoints.front();
      link_.reset();
    }
    draft_.has_credentials = !endpoint_.password.empty() || !endpoint_.tls.certificate.empty();
  }
  draft_.labels = spec_.labels;
  draft_.tunable = spec_.tunable;
  connect_due_us_ = poll_due_us_ = find_due_us_ = failures_ = 0;
  if (!link_) adopt_given_process();
}

// The kernel's figures begin before the server has answered, and whether or not it ever does.
void TargetWatcher::adopt_given_process() {
  if (!spec_.process || !spec_.process->alive()) return;
  if (spec_.origin == Origin::kDiscovered && spec_.process->pid() != given_pid_) {
    draft_.totals.restarts += given_pid_ != 0;
    logged_problems_.clear();
    run_id_.clear();
  }
  given_pid_ = spec_.process->pid();
  process_.adopt(spec_.process, draft_);
}

void TargetWatcher::find_process(const ServerPoll& poll) {
  const int64_t reported_pid = poll.info.integer("process_id").value_or(0);
  const bool is_given =
      spec_.process && (spec_.origin == Origin::kDiscovered ||
                        spec_.process->status().value_or(ProcessStatus()).own_pid == reported_pid);
  if (is_given) {
    adopt_given_process();
  } else if (link_) {
    process_.adopt(
        find_socket_owner(options_.root, link_->descriptor(), reported_pid).map([](Process found) {
          return std::make_shared<const Process>(std::move(found));
        }),
        draft_);
  }
  find_due_us_ = draft_.process ? INT64_MAX : poll.monotonic_us + kFindRetryUs;
}

Status TargetWatcher::connect() {
  Status failure = fail("it listens only on the loopback of another network namespace");
  for (const Endpoint& endpoint : spec_.endpoints) {
    // The address of a discovered server that has ended may be anyone's by now.
    if (endpoint.owner.process && !endpoint.owner.process->alive()) break;
    Result<std::unique_ptr<Connection>> connection = Connection::open(endpoint, kConnectTimeoutMs);
    if (!connection) {
      failure = Failure(connection.error());
      if (connection.error().code == EACCES) break;
      continue;
    }
    link_.emplace(std::move(*connection), clock_, patience_ms(options_),
                  [this](Exchange& exchange) { return keep_waiting(exchange); });
    poll_due_us_ = find_due_us_ = 0;
    const std::lock_guard lock(mutex_);
    endpoint_ = endpoint;
    return {};
  }
  return failure;
}

Status TargetWatcher::ask_server() {
  if (!link_) return {};
  std::shared_ptr<const ServerPoll> poll;
  Info clients;
  Status answered;
  Exchange exchange{clock_.monotonic_us(), clock_.monotonic_us()};
  if (exchange.asked_us >= poll_due_us_) {
    answered = link_->poll().map([&](const auto& answer) { poll = answer; });
    exchange = link_->exchange();
  } else if (options_.heartbeat_ms > 0) {
    answered = link_->heartbeat().map([&](const Info& answer) { clients = answer; });
    exchange = link_->exchange();
  }
  const KernelFigures kernel = follow_kernel();
  // A server that loads its data, or has not answered yet, is slow without being stalled.
  if (!draft_.poll || draft_.poll->info.flag("loading")) exchange.asked_us = exchange.answered_us;
  stalls_.exchanged(exchange, poll ? poll->info : clients);
  timeline_.replied(exchange.answered_us - exchange.asked_us);
  if (poll) {
    take_poll(poll);
    amend_last_save(kernel, false);
    answered = follow_storms(poll);
  }
  if (stalls_.advance(draft_, store_) || poll) publish();
  return answered;
}

Status TargetWatcher::follow_storms(const std::shared_ptr<const ServerPoll>& poll) {
  return storms_.polled(poll, [this](const std::vector<ServerCommand>& commands) {
    if (!link_) return Result<std::vector<ServerReply>>(fail("the link is closed"));
    Result<std::vector<ServerReply>> replies = link_->ask(commands);
    // A stall can fall on these questions as on any other.
    follow_kernel();
    stalls_.exchanged(link_->exchange(), Info());
    return replies;
  });
}

bool TargetWatcher::keep_waiting(Exchange& exchange) {
  const int64_t now_us = alive_at_us_ = clock_.monotonic_us();
  process_.note_late_reply();
  follow_kernel();
  if (stalls_.advance(draft_, store_, &exchange)) publish();
  if (draft_.process && !exchange.stopped) {
    exchange.stopped = draft_.process->status().value_or(ProcessStatus()).stopped;
  }
  if (now_us - exchange.asked_us >= kStalledAfterUs &&
      now_us - published_us_ >= kSavePollPeriodUs) {
    set_availability(Availability::kStalled,
                     exchange.stopped ? "its process is stopped" : "the server does not answer");
    draft_.stalled_for_us = now_us - exchange.asked_us;
    process_.refresh(draft_);
    publish();
  }
  return !stopping_;
}

void TargetWatcher::disconnected(const Error& error) {
  link_.reset();
  draft_.poll = history_base_ = nullptr;
  draft_.activity.reset();
  draft_.sync_loop.reset();
  follow_kernel();
  saves_.server_lost();
  stalls_.server_lost();
  storms_.server_lost();
  obstacle_ = error;
  poll_due_us_ = 0;
  watch_without_link();

  int64_t pause_us = error.code == EACCES || error.code == EUSERS ? kRefusedRetryUs : kReconnectUs;
  // Nobody asked for this server to be called, and each refusal shows in its log or its counters.
  if (spec_.origin == Origin::kDiscovered && error.code != EUSERS && error.code != ETIMEDOUT) {
    pause_us = std::min(pause_us << std::min(failures_++, 8), kLongestDiscoveredRetryUs);
  }
  connect_due_us_ = clock_.monotonic_us() + pause_us;
}

void TargetWatcher::watch_without_link() {
  follow_kernel();
  const size_t saves = store_.saves()->size();
  if (!saves_.idle()) saves_.server_lost();
  keep_saves();
  const bool has_news = stalls_.advance(draft_, store_) || saves != store_.saves()->size() ||
                        (draft_.process && !draft_.process->alive());
  if (!has_news && clock_.monotonic_us() < poll_due_us_) return;
  poll_due_us_ = clock_.monotonic_us() + poll_period_us();
  adopt_given_process();
  process_.refresh(draft_);

  const bool is_discovered = spec_.origin == Origin::kDiscovered;
  if (is_discovered && !draft_.process) {
    set_availability(Availability::kDown, "its process has exited");
  } else if (draft_.status.stopped) {
    set_availability(Availability::kStalled, "its process is stopped");
  } else if (obstacle_.code == ETIMEDOUT) {
    set_availability(Availability::kStalled, obstacle_.message);
  } else {
    const bool runs = is_discovered || obstacle_.code == EACCES || obstacle_.code == EUSERS;
    set_availability(runs ? Availability::kNoAccess : Availability::kDown, obstacle_.message);
  }
  publish();
}

KernelFigures TargetWatcher::follow_kernel() {
  const std::vector<KernelEvent> events = process_.take_events();
  const KernelFigures kernel = process_.figures();
  bool forked = false;
  for (const KernelEvent& event : events) {
    stalls_.observe(event);
    if (const auto* exit = std::get_if<ChildExitEvent>(&event.detail)) saves_.child_exited(*exit);
    const auto* fork = std::get_if<ForkEvent>(&event.detail);
    if (fork == nullptr) continue;
    KernelFigures at_fork = kernel;
    if (at_fork.cow) at_fork.cow->copied_bytes = fork->totals.cow_copied_bytes;
    amend_last_save(at_fork, true);
    if (fork->child_pid != 0) process_.follow_child(fork->child_pid);
    std::optional<int64_t> throttled_us = process_.throttled_us();
    if (throttled_us) *throttled_us -= draft_.throttled_us.value_or(*throttled_us);
    saves_.forked(*fork, static_cast<int64_t>(event.ended_ns / 1000), process_.sample(kernel),
                  throttled_us);
    forked = true;
  }
  if (!saves_.idle() && clock_.monotonic_us() >= sample_due_us_) {
    saves_.sampled(process_.sample(kernel));
    sample_due_us_ = clock_.monotonic_us() + kSamplePeriodUs;
  }
  // The tuner must learn of a child at once.
  if (forked) publish();
  return kernel;
}

void TargetWatcher::take_poll(const std::shared_ptr<const ServerPoll>& poll) {
  const Info& info = poll->info;
  if (const std::string_view run_id = info.text("run_id"); run_id != run_id_) {
    if (!run_id_.empty()) ++draft_.totals.restarts;
    run_id_ = run_id;
    sync_loop_ = {};
  }
  draft_.poll = poll;
  set_availability(info.flag("loading") ? Availability::kLoading : Availability::kUp, "");
  failures_ = 0;
  // Another target may have held the process's probes until now.
  if (draft_.process && !draft_.probe_target) process_.adopt(draft_.process, draft_);
  if (link_ && poll->monotonic_us >= find_due_us_) find_process(*poll);
  process_.refresh(draft_);
  extend_history(poll);
  draft_.sync_loop = sync_loop_.polled(*poll);
  stalls_.polled(poll);

  const std::optional<SaveRecord> before = saves_.running();
  saves_.polled(poll, process_.probes_forks());
  const std::optional<SaveRecord> running = saves_.running();
  if (running && !running->probed &&
      (!before || before->started_unix_ms != running->started_unix_ms)) {
    process_.follow_child(0);
  }
  keep_saves();
  poll_due_us_ = poll->monotonic_us + (running ? kSavePollPeriodUs : poll_period_us());
}

void TargetWatcher::extend_history(const std::shared_ptr<const ServerPoll>& poll) {
  if (history_base_) {
    if (poll->monotonic_us - history_base_->monotonic_us < kPollPeriodUs * 9 / 10) return;
    Activity activity = activity_between(*history_base_, *poll);
    // A save that ends lowers the count of changes, so that interval does not show their rate.
    if (draft_.activity && (rise(*history_base_, *poll, "rdb_last_save_time") > 0 ||
                            rise(*poll, *history_base_, "rdb_changes_since_last_save") > 0)) {
      activity.changes = std::max(activity.changes, draft_.activity->changes);
    }
    auto history = std::make_shared<std::vector<Activity>>(*draft_.history);
    if (history->size() == kHistoryLength) history->erase(history->begin());
    history->push_back(activity);
    draft_.history = std::move(history);
    draft_.activity = activity;
  }
  history_base_ = poll;
}

void TargetWatcher::keep_saves() {
  for (SaveRecord& save : saves_.take_finished()) {
    save.changes_per_second =
        mean_rate(*draft_.history, &Activity::changes, save.started_unix_ms - kWriteRateWindowMs);
    ++draft_.totals.saves[size_t(save.kind)][size_t(save.outcome)];
    draft_.totals.cancelled_saves += was_cancelled(save, draft_.poll.get());
    store_.add(save);
    log::notice("{}: {} save ended after {}: {}{}{}", draft_.name, name_of(save.kind),
                duration_text(save.duration_seconds), name_of(save.outcome),
                save.detail.empty() ? "" : ", ", save.detail);
  }
}

void TargetWatcher::amend_last_save(const KernelFigures& kernel, bool final) {
  const std::optional<int64_t> copied = saves_.copied_after_exit(kernel);
  if (!copied || store_.saves()->empty() || (!final && clock_.monotonic_us() < amend_due_us_))
    return;
  SaveRecord save = store_.saves()->back();
  if (!save.copied_after_exit_bytes || save.copied_after_exit_bytes == copied) return;
  save.copied_after_exit_bytes = copied;
  store_.replace_last(save);
  amend_due_us_ = clock_.monotonic_us() + kAmendPeriodUs;
}

void TargetWatcher::set_availability(Availability availability, const std::string& problem) {
  if (availability == draft_.availability && problem == draft_.problem) return;
  draft_.availability = availability;
  draft_.problem = problem;
  if (problem.empty()) {
    logged_problems_.clear();
    return log::notice("{} is {}", draft_.name, name_of(availability));
  }
  // One obstacle can show as several errors in turn.
  if (logged_problems_.size() == kMostLoggedProblems || !logged_problems_.insert(problem).second) {
    return;
  }
  if (availability == Availability::kNoAccess) {
    return log::warning("{} runs, but its INFO cannot be read: {}", draft_.name, problem);
  }
  log::warning("{} is {}: {}", draft_.name, name_of(availability), problem);
}

void TargetWatcher::publish() {
  draft_.saves = store_.saves();
  draft_.stalls = store_.stalls();
  draft_.storms = storms_.storms();
  draft_.running_save = saves_.running();
  draft_.open_save_unix_ms = saves_.open_since_unix_ms();
  draft_.save_no_progress_seconds = saves_.no_progress_seconds();
  // The headroom while a child lives is what is left after its share, so the one from before
  // counts.
  const std::optional<int64_t> headroom = draft_.headroom.least();
  if (!draft_.running_save) headroom_between_saves_ = headroom;
  if (!draft_.poll) {
    draft_.forecast = {};
  } else {
    draft_.forecast = forecast_next_save(
        *draft_.saves, {.page_table_bytes = draft_.status.page_table_bytes,
                        .dataset_bytes = draft_.poll->info.integer("used_memory"),
                        .changes_per_second = mean_rate(*draft_.history, &Activity::changes,
                                                        clock_.unix_ms() - kWriteRateWindowMs),
                        .headroom_bytes = std::max(headroom, headroom_between_saves_)});
  }
  timeline_.observe(draft_, clock_.unix_ms());
  published_us_ = clock_.monotonic_us();
  auto state = std::make_shared<const TargetState>(draft_);
  const std::lock_guard lock(mutex_);
  published_ = std::move(state);
  if (!std::exchange(looked_, true)) changed_.notify_all();
}

}  // namespace cowbell::agent
