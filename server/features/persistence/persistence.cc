#include "server/features/persistence/persistence.h"

#include <cerrno>
#include <cstring>

#include "common/log.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/call_stack.h"
#include "server/core/change_feed.h"
#include "server/core/hooks.h"
#include "server/core/shutdown.h"
#include "server/core/status.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr std::string_view kSavesFailError =
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to "
    "disk. Commands that may modify the data set are disabled, because this instance is configured "
    "to report errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error "
    "option). Please check the Redis logs for details about the RDB error.";

}  // namespace

Persistence::Persistence(Config& config, const PersistenceSettings& settings, Keyspace& keyspace,
                         const LoadStatus& load_status, DiskStatus& disk_status,
                         const ScriptStatus& script_status, const RoleStatus& role,
                         const CallStack& calls, ChangeFeed& changes, Shutdown& shutdown,
                         Hooks& hooks, const Storage& storage, Snapshots& snapshots,
                         Loading& loading, ChildSlot& slot, Saver& saver, AofKeeper& aof)
    : settings_(settings),
      keyspace_(keyspace),
      load_status_(load_status),
      disk_status_(disk_status),
      script_status_(script_status),
      role_(role),
      calls_(calls),
      changes_(changes),
      shutdown_(shutdown),
      storage_(storage),
      snapshots_(snapshots),
      loading_(loading),
      slot_(slot),
      saver_(saver),
      aof_(aof) {
  hooks.flushed_all.add([this] { flushed_all(); });
  config.on_change({"appendonly", "dir"}, [this] { return apply_aof_settings(); });
  config.on_change({"save", "stop-writes-on-bgsave-error"}, [this]() -> Status {
    update_disk_error();
    return {};
  });
  shutdown.add_step([this](const ShutdownRequest& request) { return stop(request); });
}

Persistence::~Persistence() {
  for (Worker* worker : {&storage_.log_writer, &storage_.log_syncer, &storage_.file_worker}) {
    worker->drain();
  }
}

Status Persistence::start(bool keep_expired) {
  const Status loaded = load(keep_expired);
  if (shutdown_.stopped()) return {};
  COWBELL_TRY(loaded);
  saver_.tidy();
  saver_.mark_saved();
  started_ = true;
  // CONFIG SET is allowed during the load.
  return aof_.apply_settings();
}

Status Persistence::load(bool keep_expired) {
  if (!settings_.save.empty()) COWBELL_TRY(saver_.claim());
  const bool logs = settings_.appendonly;
  if (logs) {
    const Result<aof::Folder*> folder = aof_.folder();
    COWBELL_TRY(folder);
    COWBELL_TRY((*folder)->adopt_single_file());
    if (!(*folder)->live_names().empty()) {
      return loading_.load_aof(**folder).and_then(
          [this](uint64_t size) { return aof_.resume(size); });
    }
  }

  const Result<std::string> here = files().working_folder();
  COWBELL_TRY(here);
  auto loaded = loading_.load_rdb_file(*here + "/" + settings_.dbfilename,
                                       {.keep_due = keep_expired, .keep_due_if_replicated = true});
  if (loaded) {
    loaded_at_start_ = std::move(*loaded);
  } else if (loaded.error().code != ENOENT) {
    return Failure(loaded.error());
  }
  if (logs) {
    log::notice("There is no AOF yet. Writing the first, with {} keys", keyspace_.size());
    return aof_.rebuild_in_foreground();
  }
  const std::string manifest =
      fmt::format("{}/{}/{}.manifest", *here, settings_.appenddirname, settings_.appendfilename);
  if (files().size_of(manifest)) log::warning("{} is not loaded, since appendonly is no", manifest);
  aof_.tidy_while_off();
  return {};
}

bool Persistence::may_fork() const {
  return started_ && !slot_.busy() && !load_status_.loading && script_status_.busy_error.empty() &&
         !calls_.nested();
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
}

void Persistence::poll() {
  slot_.poll();
  aof_.poll();
  update_disk_error();
}

void Persistence::update_disk_error() {
  std::string& error = disk_status_.error;
  if (saver_.failing() && settings_.stop_writes_on_bgsave_error && !settings_.save.empty()) {
    error = kSavesFailError;
  } else if (const Error* failure = aof_.failure()) {
    error = fmt::format("MISCONF Errors writing to the AOF file: {}", std::strerror(failure->code));
  } else {
    error.clear();
  }
}

Status Persistence::fork_snapshot(const rdb::AuxFields& aux, bool for_valkey,
                                  std::span<const int> kept,
                                  const std::function<Status(Write)>& around,
                                  ChildSlot::Done done) {
  SnapshotOptions options = snapshots_.options();
  options.aux.insert(options.aux.end(), aux.begin(), aux.end());
  options.for_valkey = for_valkey;
  const auto job = [&](SnapshotRunner& runner) {
    return around([&](ByteSink& sink) { return write_snapshot(keyspace_, options, runner, sink); });
  };
  return slot_.start(ChildKind::kSync, kept, job, std::move(done));
}

void Persistence::flushed_all() {
  if (load_status_.loading) return;
  if (settings_.save.empty()) return slot_.cancel(ChildKind::kSave);
  slot_.cancel_and_wait(ChildKind::kSave);
  saver_.save();
}

void Persistence::empty_databases() {
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    changes_.database_changing(number);
    keyspace_.database(number).clear(Freeing::kNow);
  }
  changes_.flushed();
}

Status Persistence::reload_rdb(bool flush_first, bool overwrite) {
  const Result<std::string> here = files().working_folder();
  COWBELL_TRY(here);
  const std::string path = *here + "/" + settings_.dbfilename;
  COWBELL_TRY(files().size_of(path));
  if (flush_first) empty_databases();
  return loading_.load_rdb_file(path, {.keep_due = role_.is_replica, .overwrite = overwrite})
      .map([](const rdb::Loaded& /*loaded*/) {});
}

Status Persistence::reload_aof() {
  slot_.cancel_and_wait(ChildKind::kRewrite);
  COWBELL_TRY(aof_.flush());
  const Result<aof::Folder*> folder = aof_.folder();
  COWBELL_TRY(folder);
  if ((*folder)->live_names().empty()) return fail("there is no AOF");
  aof_.start_over();
  empty_databases();
  COWBELL_TRY(snapshots_.install_libraries({}));
  const Result<uint64_t> size = loading_.load_aof(**folder);
  if (size && settings_.appendonly) return aof_.resume(*size);
  return size.map([](uint64_t /*size*/) {});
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
    COWBELL_TRY(saver_.save());
  }
  storage_.file_worker.drain();
  return flushed;
}

}  // namespace cowbell
