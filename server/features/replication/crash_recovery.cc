#include "server/features/replication/crash_recovery.h"

#include <sstream>

#include "common/clock.h"
#include "common/log.h"
#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/command_table.h"
#include "server/core/shutdown.h"
#include "server/core/status.h"
#include "server/features/persistence/persistence.h"
#include "server/features/replication/replication.h"

namespace cowbell {
namespace {

constexpr std::string_view kNoteHeading = "cowbell-replicas 1\n";
constexpr size_t kLongestNote = size_t{1} << 20;
// A replica tries to connect once a second.
constexpr int64_t kListenMs = 5'000;
// Sentinel's default down-after-milliseconds and failover-timeout, together.
constexpr int64_t kFailoverWaitMs = 210'000;

std::string note_path_for(const std::string& rdb_path) { return rdb_path + ".replicas"; }

}  // namespace

std::optional<ReplicaNote> ReplicaNote::parse(std::string_view text) {
  if (!text.starts_with(kNoteHeading)) return std::nullopt;
  std::istringstream words(std::string(text.substr(kNoteHeading.size())));
  ReplicaNote note;
  if (!(words >> note.id >> note.former_id >> note.former_end >> note.under_sentinel)) return {};
  for (std::string name; words >> name;) note.replicas.insert(name);
  return note;
}

std::string ReplicaNote::text() const {
  std::string lines =
      fmt::format("{}{} {} {} {:d}\n", kNoteHeading, id, former_id, former_end, under_sentinel);
  for (const std::string& name : replicas) lines += name + "\n";
  return lines;
}

CrashRecovery::CrashRecovery(const Clock& clock, const Settings& settings, const RoleStatus& role,
                             RecoveryStatus& status, CommandObservers& observers,
                             Shutdown& shutdown, Persistence& persistence, Replication& replication,
                             Supervision supervision)
    : clock_(clock),
      settings_(settings),
      role_(role),
      status_(status),
      observers_(observers),
      persistence_(persistence),
      replication_(replication),
      supervision_(std::move(supervision)) {
  shutdown.add_step([this](const ShutdownRequest& request) -> Status {
    // After a final save the replicas have nothing more, and NOSAVE gives up what they have.
    const bool settled = request.save.has_value() || !settings_.persistence.save.empty();
    if (is_running() || !settled) return {};
    write_note("");
    persistence_.file_worker().drain();
    return {};
  });
}

bool CrashRecovery::is_wanted() const {
  const RecoverFromReplicas setting = settings_.replication.recover_from_replicas;
  return setting != RecoverFromReplicas::kNo && !role_.is_replica && !persistence_.aof().is_on() &&
         (setting == RecoverFromReplicas::kYes || supervision_.by_service_manager ||
          note_.under_sentinel);
}

void CrashRecovery::start() {
  written_path_ = persistence_.saver().path().map(note_path_for).value_or("");
  written_ = persistence_.files().read_whole(written_path_, kLongestNote).value_or("");
  note_ = ReplicaNote::parse(written_).value_or(ReplicaNote{});
  if (note_.replicas.empty() || !is_wanted()) return;
  const History& history = replication_.history();
  const bool has_position = history.recording() && (history.former_id() == note_.id ||
                                                    history.former_id() == note_.former_id);
  furthest_next_ = has_position ? history.former_end() : 0;
  log::warning(
      "This primary did not stop cleanly, and its {} replica(s) may hold later writes. It serves "
      "nobody until it has heard from them; REPLICAOF NO ONE ends the wait",
      note_.replicas.size());
  observers_.set_observing(*this, note_.under_sentinel);
  enter(Stage::kListening);
}

void CrashRecovery::enter(Stage stage) {
  stage_ = stage;
  entered_ms_ = clock_.monotonic_ms();
  // Sentinel takes LOADING for a sign of life, and any other error for the lack of one.
  status_.error = stage == Stage::kOver ? ""
                  : stage == Stage::kAwaitingFailover
                      ? "TRYAGAIN This primary has lost writes, and waits for Sentinel to fail over"
                      : "LOADING Redis is loading the dataset in memory";
}

void CrashRecovery::heard_from(const Replica& replica, std::string_view id, int64_t next) {
  const bool is_new = heard_.insert(replica.name()).second;
  const bool followed_us = id == note_.id || (id == note_.former_id && next <= note_.former_end);
  if (!is_new || !followed_us || next <= furthest_next_ || stage_ == Stage::kCopying) return;
  furthest_next_ = next;
  source_ = {replica.host(), replica.port};
}

// Sentinel announces "ip,port,id,epoch,group,primary's ip,primary's port,epoch" on each server.
void CrashRecovery::after_command(const Client& /*client*/, const KnownCommand& command,
                                  Arguments words, bool /*retried*/) {
  if (command.name != "publish" || words[1] != kSentinelChannel) return;
  std::vector<std::string> fields;
  std::istringstream hello{std::string(words[2])};
  for (std::string field; std::getline(hello, field, ',');) fields.push_back(field);
  if (fields.size() == 8 && note_.replicas.contains(fields[5] + ":" + fields[6])) {
    promoted_ = {fields[5], parse_int64(fields[6]).value_or(0)};
  }
}

void CrashRecovery::end() {
  if (!is_running()) return;
  if (stage_ == Stage::kCopying) replication_.follow({});
  observers_.set_observing(*this, false);
  enter(Stage::kOver);
}

void CrashRecovery::tick() {
  if (!is_running()) return keep_note();
  if (!promoted_.host.empty()) {
    log::notice("Sentinel has promoted {}:{}", promoted_.host, promoted_.port);
    end();
    return replication_.follow(promoted_);
  }
  stage_ == Stage::kCopying ? copy() : listen();
}

void CrashRecovery::listen() {
  const int64_t waited_ms = clock_.monotonic_ms() - entered_ms_;
  const bool heard_all = std::ranges::includes(heard_, note_.replicas);
  if (stage_ == Stage::kListening && !heard_all && waited_ms < kListenMs) return;
  if (!source_.host.empty()) {
    log::notice("Taking the lost writes from replica {}:{}", source_.host, source_.port);
    replication_.copy_from(std::exchange(source_, {}), furthest_next_ - 1);
    enter(Stage::kCopying);
  } else if (stage_ == Stage::kAwaitingFailover) {
    if (waited_ms < kFailoverWaitMs) return;
    log::warning("Sentinel has promoted no replica. Serving the data that there is");
    end();
  } else if (heard_all) {
    log::notice("No replica holds later writes");
    end();
  } else {
    give_up("not every replica has been heard from");
  }
}

void CrashRecovery::copy() {
  const int64_t offset = replication_.history().offset();
  if (role_.link_up && offset + 1 >= furthest_next_) {
    log::notice("The lost writes are back");
    return end();
  }
  const int64_t now_ms = clock_.monotonic_ms();
  if (std::exchange(copied_offset_, offset) != offset || !role_.link_up) entered_ms_ = now_ms;
  const std::string error = now_ms - entered_ms_ > kListenMs ? "it no longer has all the writes"
                                                             : replication_.link().last_error();
  if (error.empty()) return;
  replication_.follow({});
  give_up(error);
}

void CrashRecovery::give_up(std::string_view why) {
  log::warning("Cannot recover from the replicas: {}. {}", why,
               note_.under_sentinel ? "Waiting for Sentinel to promote one"
                                    : "Serving the data that there is");
  enter(Stage::kAwaitingFailover);
  if (!note_.under_sentinel) end();
}

void CrashRecovery::keep_note() {
  const History& history = replication_.history();
  std::set<std::string> present;
  for (const Replica* replica : replication_.replicas().all()) {
    if (replica->sent_psync && !replica->wants_only_snapshot) present.insert(replica->name());
  }
  // Replicas that are cut off for a moment still hold their writes.
  if (!present.empty() || !history.recording()) note_.replicas = std::move(present);
  if (note_.replicas.empty() || role_.is_replica) {
    note_ = {};
    return write_note("");
  }
  note_.id = history.id();
  note_.former_id = history.former_id();
  note_.former_end = history.former_end();
  note_.under_sentinel |= supervision_.by_sentinel();
  write_note(is_wanted() ? note_.text() : "");
}

void CrashRecovery::write_note(std::string text) {
  if (text == written_) return;
  written_ = text;
  const std::string path = persistence_.saver().path().map(note_path_for).value_or("");
  persistence_.file_worker().post([&files = persistence_.files(), text = std::move(text), path,
                                   old_path = std::exchange(written_path_, path)] {
    if (old_path != path) files.remove(old_path);
    const Status written =
        (text.empty() ? files.remove(path) : files.replace_whole(path, path + ".new", text))
            .and_then([&] { return files.sync_folder(folder_of(path)); });
    if (!written) log::warning("Cannot keep the list of replicas: {}", written.error().message);
  });
}

}  // namespace cowbell
