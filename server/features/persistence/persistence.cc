#include "server/features/persistence/persistence.h"

#include <cerrno>
#include <cstring>

#include "common/clock.h"
#include "common/log.h"
#include "common/random.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/call_stack.h"
#include "server/core/change_feed.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/core/shutdown.h"
#include "server/core/status.h"
#include "server/features/persistence/incoming_snapshot.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr std::string_view kSavesFailError =
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to "
    "disk. Commands that may modify the data set are disabled, because this instance is configured "
    "to report errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error "
    "option). Please check the Redis logs for details about the RDB error.";

}  // namespace

Persistence::Persistence(const Clock& clock, Host& host, Config& config,
                         const PersistenceSettings& settings, Keyspace& keyspace,
                         const LoadStatus& load_status, DiskStatus& disk_status,
                         const ScriptStatus& script_status, const CallStack& calls,
                         ChangeFeed& changes, Shutdown& shutdown, Hooks& hooks, Info& info,
                         const Storage& storage, Snapshots& snapshots, Loading& loading,
                         ChildSlot& slot, Saver& saver, AofKeeper& aof, RdbFile& rdb_file,
                         KeptSnapshots& kept)
    : clock_(clock),
      host_(host),
      settings_(settings),
      keyspace_(keyspace),
      load_status_(load_status),
      disk_status_(disk_status),
      script_status_(script_status),
      calls_(calls),
      changes_(changes),
      shutdown_(shutdown),
      storage_(storage),
      snapshots_(snapshots),
      loading_(loading),
      slot_(slot),
      saver_(saver),
      aof_(aof),
      rdb_file_(rdb_file),
      kept_(kept) {
  hooks.flushed_all.add([this] { flushed_all(); });
  config.on_change({"appendonly", "dir"}, [this] { return apply_aof_settings(); });
  config.on_change({"save", "stop-writes-on-bgsave-error"}, [this]() -> Status {
    update_disk_error();
    return {};
  });
  shutdown.add_step([this](const ShutdownRequest& request) { return stop(request); });
  info.add(InfoSection::kPersistence, [this](InfoText& text) {
    text.field("rdb_kept_snapshots", kept_.count());
    if (kept_.count() != 0) text.field("rdb_last_kept_snapshot_time", kept_.latest_unix_seconds());
  });
}

Persistence::~Persistence() {
  for (Worker* worker : {&storage_.log_writer, &storage_.log_syncer, &storage_.file_worker}) {
    worker->drain();
  }
}

Status Persistence::start(bool keep_expired) {
  keeps_expired_ = keep_expired;
  const Status loaded = load();
  if (shutdown_.stopped()) return {};
  COWBELL_TRY(loaded);
  saver_.tidy();
  saver_.mark_saved();
  saver_.path().map([this](const std::string& path) { kept_.list(path); });
  started_ = true;
  // CONFIG SET is allowed during the load, and has been answered.
  COWBELL_TRY(aof_.apply_settings());
  if (aof_.is_turning_on()) aof_.withhold_replies();
  update_disk_error();
  return {};
}

Status Persistence::load() {
  const Result<std::string> path = settings_.save.empty() ? saver_.path() : saver_.claim();
  COWBELL_TRY(path);
  const bool logs = settings_.appendonly;
  if (logs) COWBELL_TRY(aof_.folder().and_then(&aof::Folder::adopt_single_file));
  aof::Folder* folder = aof_.existing_folder();
  const bool has_aof = folder != nullptr && !folder->live_names().empty();
  const RdbFile::Standing rdb = has_aof ? rdb_file_.examine(*path, *folder) : RdbFile::Standing{};
  const Ledger::Aof when_on = started_ ? aof_.recorded_as() : Ledger::Aof::kConfigured;
  const bool was_turned_on = rdb.aof == Ledger::Aof::kTurnedOn;

  if (has_aof && !rdb.is_newer_than_aof && (logs || was_turned_on)) {
    if (rdb.is_stranger) {
      log::warning(
          "{} is not loaded, since the AOF is. It will be renamed rather than overwritten. To "
          "restore it, run: SNAPSHOT RESTORE {}",
          *path, kept_.found(*path));
    }
    if (!logs) log::warning("Loading the AOF, which CONFIG SET turned on, though appendonly is no");
    followed_id_ = recorded_id_ = rdb.followed_id;
    const Result<uint64_t> size = loading_.load_aof(*folder);
    COWBELL_TRY(size);
    if (logs) {
      aof_.record_in_ledger(when_on);
      return unless_out_of_room(aof_.resume(*size));
    }
    const bool saves = !settings_.save.empty();
    aof_.record_in_ledger(saves ? Ledger::Aof::kTurnedOn : Ledger::Aof::kTurnedOff);
    if (saves) {
      rdb_file_.mark_behind_aof();
      saver_.schedule();
    }
    aof_.stay_off(true);
    return {};
  }

  COWBELL_TRY(load_rdb(*path));
  recorded_id_.clear();
  rdb_file_.record_followed_id("");
  const bool aof_is_ours =
      has_aof && !rdb.is_stranger && (rdb.is_newer_than_aof || rdb.aof == Ledger::Aof::kTurnedOff);
  if (aof_is_ours) aof_.record_in_ledger(logs ? when_on : Ledger::Aof::kTurnedOff);
  if (logs) {
    log::notice("{}. Writing a new one, with {} keys",
                has_aof ? "The AOF is older than the RDB file" : "There is no AOF yet",
                keyspace_.size());
    return unless_out_of_room(aof_.rebuild_in_foreground());
  }
  if (has_aof && !aof_is_ours) {
    log::warning("The AOF in {} is not loaded, since appendonly is no", folder->path());
  }
  aof_.stay_off(aof_is_ours);
  return {};
}

Status Persistence::load_rdb(const std::string& path) {
  rdb_file_.adopt(path);
  auto loaded = loading_.load_rdb_file(
      path, {.keep_expired = keeps_expired_, .keep_expired_if_replicated = true});
  if (!loaded) return loaded.error().code == ENOENT ? Status() : Failure(loaded.error());
  loaded_at_start_ = std::move(*loaded);
  return {};
}

// A full disk is no reason to keep readers from data that has been loaded.
Status Persistence::unless_out_of_room(const Status& turned_on) {
  if (turned_on || !is_out_of_room(turned_on.error())) return turned_on;
  aof_.start_unsound(turned_on.error());
  return {};
}

Status Persistence::load_aof(aof::Folder& folder) {
  const Result<uint64_t> size = loading_.load_aof(folder);
  COWBELL_TRY(size);
  return settings_.appendonly ? unless_out_of_room(aof_.resume(*size)) : Status();
}

void Persistence::set_followed_id(const std::string& id) {
  followed_id_ = id;
  record_followed_id();
}

// The ledger's id speaks for the data in the AOF, which follows the stream only while it is on.
void Persistence::record_followed_id() {
  const std::string_view id = aof_.is_on() ? std::string_view(followed_id_) : "";
  if (id == recorded_id_) return;
  recorded_id_ = id;
  storage_.file_worker.post(
      [&file = rdb_file_, id = recorded_id_] { file.record_followed_id(id); });
}

Status Persistence::save() {
  aof_.yield_to_snapshot();
  Status saved = saver_.save();
  update_disk_error();
  return saved;
}

bool Persistence::may_fork() const {
  // A snapshot could not tell whether it is newer than a base that is about to be listed.
  const bool lists_base = aof_.rewriting() && !aof_.is_on();
  return started_ && !slot_.busy() && !lists_base && !load_status_.loading &&
         script_status_.busy_error.empty() && !calls_.nested();
}

Status Persistence::apply_aof_settings() {
  if (!started_) return {};
  COWBELL_TRY(aof_.apply_settings());
  if (may_fork()) aof_.rewrite_if_due();
  update_disk_error();
  return {};
}

void Persistence::tick() {
  slot_.check_progress();
  aof_.tick();
  if (may_fork()) aof_.rewrite_if_due();
  if (may_fork()) saver_.start_if_due();
  if (kept_.count() != 0) count_kept_snapshots();
}

// An operator deletes them once they have been looked at.
void Persistence::count_kept_snapshots() {
  constexpr int64_t kCountKeptEveryMs = 5'000;
  const int64_t now_ms = clock_.monotonic_ms();
  if (now_ms < count_kept_at_ms_) return;
  count_kept_at_ms_ = now_ms + kCountKeptEveryMs;
  storage_.file_worker.post(
      [&kept = kept_, path = saver_.path().value_or("")] { kept.list(path); });
}

void Persistence::poll() {
  slot_.poll();
  saver_.poll();
  aof_.poll();
  record_followed_id();
  update_disk_error();
}

void Persistence::update_disk_error() {
  std::string& error = disk_status_.error;
  if (saver_.failing() && settings_.stop_writes_on_bgsave_error && !settings_.save.empty()) {
    error = kSavesFailError;
  } else if (const Error* failure = aof_.failure()) {
    error = fmt::format("MISCONF Errors writing to the AOF file: {}",
                        failure->code != 0 ? std::strerror(failure->code) : failure->message);
  } else {
    error.clear();
  }
}

Status Persistence::fork_snapshot(const rdb::AuxFields& aux, bool for_valkey,
                                  SnapshotContent content, std::span<const int> kept,
                                  const std::function<Status(Write)>& around,
                                  ChildSlot::Done done) {
  SnapshotOptions options = snapshots_.options();
  options.aux.insert(options.aux.end(), aux.begin(), aux.end());
  options.for_valkey = for_valkey;
  options.content = content;
  const auto job = [&](SnapshotRunner& runner) {
    return around([&](ByteSink& sink) { return write_snapshot(keyspace_, options, runner, sink); });
  };
  return slot_.start(ChildKind::kSync, kept, job, std::move(done));
}

void Persistence::flushed_all() {
  if (load_status_.loading) return;
  slot_.cancel(ChildKind::kSave);
  if (settings_.save.empty()) return;
  // The file must hold neither part of a transaction, nor less than a base that is on its way.
  const bool may_save_now = !calls_.nested() && (aof_.is_on() || !aof_.rewriting());
  may_save_now ? saver_.save_without_keys() : saver_.schedule();
}

bool Persistence::stores() const { return settings_.appendonly || !settings_.save.empty(); }

std::unique_ptr<IncomingSnapshot> Persistence::receive_snapshot(bool prefers_memory) {
  IncomingSnapshot::Places places{.aof_base = aof_.new_base_path()};
  if (!settings_.save.empty()) places.rdb = saver_.new_paths().value_or(Saver::Paths{}).temporary;
  if (places.rdb.empty() && places.aof_base.empty() && !prefers_memory) {
    // Servers that store nothing may share a folder.
    places.scratch = files().working_folder().value_or(".") + "/" +
                     temporary_name(secure_random(), settings_.dbfilename);
  }
  return std::make_unique<IncomingSnapshot>(storage_, host_, std::move(places));
}

void Persistence::before_replacing_data() {
  // A child would keep the old data's memory, and its file would be out of date.
  for (const ChildKind kind : {ChildKind::kSave, ChildKind::kSync}) slot_.cancel_and_wait(kind);
  aof_.before_replacing_data();
  set_followed_id("");
}

void Persistence::after_replacing_data(IncomingSnapshot* copy, const rdb::Loaded& loaded) {
  changes_.add_to_count(loaded.keys + 1);
  saver_.mark_replaced();
  // Bytes after its end would be read as commands in an AOF.
  if (copy == nullptr || copy->size() != loaded.bytes) return;
  // A newer server's format would close the way back to the servers that read ours.
  const bool is_our_format = rdb::is_written_version(loaded.version);
  if (!copy->places.rdb.empty()) {
    saver_.adopt(std::exchange(copy->places.rdb, ""));
    if (!is_our_format) saver_.schedule();
  }
  if (!copy->places.aof_base.empty()) {
    aof_.adopt_base(std::exchange(copy->places.aof_base, ""));
    if (!is_our_format) aof_.schedule_rewrite();
  }
}

void Persistence::go_back_to_files() {
  if (shutdown_.stopped() || !stores()) return;
  log::warning("Loading the stored data again");
  for (Worker* worker : {&storage_.log_writer, &storage_.file_worker}) worker->drain();
  poll();
  keeps_expired_ = true;
  const Status loaded = snapshots_.install_libraries({}).and_then([this] { return load(); });
  if (loaded || shutdown_.stopped()) return;
  log::warning("Stopping, so that the files stay as they are: {}", loaded.error().message);
  started_ = false;
  shutdown_.stop({.save = false, .now = true, .force = true});
}

void Persistence::loaded_from(const std::string& path) {
  if (path == saver_.path())
    storage_.file_worker.post([&file = rdb_file_, path] { file.adopt(path); });
}

std::optional<std::string> Persistence::why_not_storing() const {
  if (const Error* failure = aof_.failure()) return failure->message;
  if (saver_.is_behind() && !saver_.last_error().empty()) return saver_.last_error();
  return std::nullopt;
}

Status Persistence::stop(const ShutdownRequest& request) {
  // Part of the data must not take the place of files that hold all of it.
  if (!started_ || load_status_.loading) return {};
  for (const ChildKind kind : {ChildKind::kSave, ChildKind::kRewrite, ChildKind::kSync}) {
    slot_.cancel_and_wait(kind);
  }
  const Status flushed = aof_.flush();
  if (!flushed && !request.force) return flushed;
  if (request.save.value_or(!settings_.save.empty())) {
    log::notice("Saving the final RDB snapshot before exiting");
    COWBELL_TRY(save());
    if (aof_.is_on()) storage_.file_worker.post([this] { rdb_file_.record_aof_turned_off(); });
  }
  storage_.file_worker.drain();
  return flushed;
}

}  // namespace cowbell
