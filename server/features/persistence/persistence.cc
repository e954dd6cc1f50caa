#include "server/features/persistence/persistence.h"

#include <cerrno>
#include <cstring>

#include "common/log.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/dispatcher.h"
#include "server/core/hooks.h"
#include "server/core/server_state.h"
#include "server/core/shutdown.h"

namespace cowbell {
namespace {

constexpr std::string_view kSavesFailError =
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to "
    "disk. Commands that may modify the data set are disabled, because this instance is configured "
    "to report errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error "
    "option). Please check the Redis logs for details about the RDB error.";

}  // namespace

Persistence::Persistence(Services& services, const Storage& storage)
    : services_(services),
      storage_(storage),
      snapshots_(services),
      loading_(services, storage.files, snapshots_),
      slot_(services, storage),
      saver_(services, storage, slot_, snapshots_),
      aof_(services, storage, slot_, snapshots_) {
  services.hooks.turn_end.add([this] { poll(); });
  services.hooks.tick.add([this] {
    aof_.tick();
    if (may_fork()) aof_.rewrite_if_due();
    if (may_fork()) saver_.start_if_due();
  });
  services.config.on_change({"appendonly", "dir"}, [this] { return apply_aof_settings(); });
  services.config.on_change({"save", "stop-writes-on-bgsave-error"}, [this]() -> Status {
    update_disk_error();
    return {};
  });
  services.shutdown.add_step([this](const ShutdownRequest& request) { return stop(request); });
}

Persistence::~Persistence() {
  for (Worker* worker : {&storage_.log_writer, &storage_.log_syncer, &storage_.file_worker}) {
    worker->drain();
  }
}

Status Persistence::start(bool keep_due_keys) {
  const Status loaded = load(keep_due_keys);
  if (services_.shutdown.stopped()) return {};
  COWBELL_TRY(loaded);
  saver_.tidy();
  saver_.mark_saved();
  started_ = true;
  // CONFIG SET is allowed during the load.
  return aof_.apply_settings();
}

Status Persistence::load(bool keep_due_keys) {
  const PersistenceSettings& settings = services_.settings.persistence;
  if (!settings.save.empty()) COWBELL_TRY(saver_.claim());
  const bool logs = settings.appendonly;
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
  auto loaded = loading_.load_rdb_file(*here + "/" + settings.dbfilename,
                                       {.keep_due = keep_due_keys, .keep_due_if_replicated = true});
  if (loaded) {
    loaded_at_start_ = std::move(*loaded);
  } else if (loaded.error().code != ENOENT) {
    return Failure(loaded.error());
  }
  if (logs) {
    log::notice("There is no AOF yet. Writing the first, with {} keys", services_.keyspace.size());
    return aof_.rebuild_in_foreground();
  }
  const std::string manifest =
      fmt::format("{}/{}/{}.manifest", *here, settings.appenddirname, settings.appendfilename);
  if (files().size_of(manifest)) log::warning("{} is not loaded, since appendonly is no", manifest);
  aof_.tidy_while_off();
  return {};
}

bool Persistence::may_fork() const {
  return started_ && !slot_.busy() && !services_.state.loading &&
         services_.state.busy_error.empty() && !services_.dispatcher.nested();
}

Status Persistence::apply_aof_settings() {
  if (!started_) return {};
  COWBELL_TRY(aof_.apply_settings());
  if (may_fork()) aof_.rewrite_if_due();
  update_disk_error();
  return {};
}

void Persistence::poll() {
  slot_.poll();
  aof_.poll();
  update_disk_error();
}

void Persistence::update_disk_error() {
  const PersistenceSettings& settings = services_.settings.persistence;
  std::string& error = services_.state.disk_error;
  if (saver_.failing() && settings.stop_writes_on_bgsave_error && !settings.save.empty()) {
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
    return around(
        [&](ByteSink& sink) { return write_snapshot(services_.keyspace, options, runner, sink); });
  };
  return slot_.start(ChildKind::kSync, kept, job, std::move(done));
}

void Persistence::flushed_all() {
  if (services_.state.loading) return;
  if (services_.settings.persistence.save.empty()) return slot_.cancel(ChildKind::kSave);
  slot_.cancel_and_wait(ChildKind::kSave);
  saver_.save();
}

void Persistence::empty_databases() {
  for (int number = 0; number < services_.keyspace.database_count(); ++number) {
    services_.changes.database_changing(number);
    services_.keyspace.database(number).clear(Freeing::kNow);
  }
  services_.changes.flushed();
}

Status Persistence::reload_rdb(bool flush_first, bool overwrite) {
  const Result<std::string> here = files().working_folder();
  COWBELL_TRY(here);
  const std::string path = *here + "/" + services_.settings.persistence.dbfilename;
  COWBELL_TRY(files().size_of(path));
  if (flush_first) empty_databases();
  return loading_
      .load_rdb_file(path, {.keep_due = services_.state.is_replica, .overwrite = overwrite})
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
  if (size && services_.settings.persistence.appendonly) return aof_.resume(*size);
  return size.map([](uint64_t /*size*/) {});
}

Status Persistence::stop(const ShutdownRequest& request) {
  // Part of the data must not take the place of files that hold all of it.
  if (!started_ || services_.state.loading) return {};
  for (const ChildKind kind : {ChildKind::kSave, ChildKind::kRewrite, ChildKind::kSync}) {
    slot_.cancel_and_wait(kind);
  }
  const Status flushed = aof_.flush();
  if (!flushed && !request.force) return flushed;
  if (request.save.value_or(!services_.settings.persistence.save.empty())) {
    log::notice("Saving the final RDB snapshot before exiting");
    COWBELL_TRY(saver_.save());
  }
  storage_.file_worker.drain();
  return flushed;
}

}  // namespace cowbell
