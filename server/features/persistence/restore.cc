#include "server/features/persistence/restore.h"

#include "common/log.h"
#include "server/core/blocking.h"
#include "server/core/client.h"
#include "server/core/pauses.h"
#include "server/core/status.h"
#include "server/features/persistence/data_swap.h"
#include "server/features/persistence/persistence.h"

namespace cowbell {

Result<std::string> Restore::find_file() const {
  const Result<std::string> rdb = persistence_.saver().path();
  COWBELL_TRY(rdb);
  std::string path = folder_of(*rdb) + "/" + name_;
  for (const KeptSnapshot& kept : persistence_.kept().list(*rdb)) {
    if (kept.name == name_) path = kept.path;
  }
  COWBELL_TRY(persistence_.files().stamp_of(path));
  return path;
}

Status Restore::begin(Client& client, const std::string& name) {
  if (stage_ != Stage::kIdle) return fail("A restore is already in progress");
  if (role_.is_replica) return fail("A replica holds its primary's data. Restore on a primary");
  if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return fail("Give the name of a file in the data folder, not a path");
  }
  name_ = name;
  COWBELL_TRY(find_file());
  stage_ = Stage::kKeeping;
  client_ = &client;
  // A save could put the present data in the place of the file that is to be loaded.
  persistence_.saver().hold(true);
  pauses_.pause(Pauses::Purpose::kRestore, PauseScope::kWrites);
  persistence_.slot().cancel(ChildKind::kSave);
  const auto reply = [this](Client& answered) {
    stage_ == Stage::kIdle ? answered.reply.ok() : answered.reply.error("ERR The restore goes on");
  };
  blocking_.wait(client, 0, reply, [this] { client_ = nullptr; });
  return {};
}

Status Restore::load() {
  const Result<std::string> path = find_file();
  COWBELL_TRY(path);
  const Result<rdb::Loaded> loaded = data_swap_.replace(*path, false);
  COWBELL_TRY(loaded);
  log::notice("Restored {} keys from {}", loaded->keys, *path);
  return {};
}

void Restore::tick() {
  if (stage_ == Stage::kKeeping) {
    const std::optional<Status> kept = role_.is_replica ? fail("the server has become a replica")
                                                        : data_swap_.keep_old_data(name_);
    if (!kept) return;
    data_swap_.stop_keeping();
    const Status loaded = kept->and_then([this] { return load(); });
    persistence_.saver().hold(false);
    if (!loaded) return finish(loaded);
    stage_ = Stage::kStoring;
  } else if (stage_ == Stage::kStoring) {
    if (!persistence_.files_are_behind()) return finish({});
    if (const std::optional<std::string> why = persistence_.why_not_storing()) {
      finish(fail("The snapshot is loaded, but not yet stored: " + *why));
    }
  }
}

void Restore::finish(const Status& outcome) {
  stage_ = Stage::kIdle;
  pauses_.resume(Pauses::Purpose::kRestore);
  if (!outcome) log::warning("Restoring {} failed: {}", name_, outcome.error().message);
  if (client_ != nullptr)
    blocking_.interrupt(*client_, outcome ? "" : "ERR " + outcome.error().message);
}

}  // namespace cowbell
