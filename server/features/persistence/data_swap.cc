#include "server/features/persistence/data_swap.h"

#include <atomic>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/change_feed.h"
#include "server/core/hooks.h"
#include "server/features/persistence/incoming_snapshot.h"
#include "server/features/persistence/memory_guard.h"
#include "server/features/persistence/persistence.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

struct DataSwap::Keeping {
  uint64_t change = 0;
  bool child_runs = true;
  Status outcome;
  std::atomic<bool> done = false;
};

// Passes a snapshot's bytes on, and gives the old data up if there is no memory for both.
class DataSwap::Beside final : public ByteSource {
 public:
  Beside(DataSwap& owner, ByteSource& snapshot)
      : owner_(owner), snapshot_(snapshot), guard_(owner_.kernel_root_) {}

  bool old_data_is_gone() const { return old_data_gone_; }
  void discard_old_data(Freeing freeing) {
    if (std::exchange(old_data_gone_, true)) return;
    owner_.begin();
    owner_.empty_databases(freeing);
  }

 private:
  Result<size_t> read(std::span<char> into) override {
    constexpr int64_t kCheckEveryUs = 5000;
    const int64_t now_us = owner_.clock_.monotonic_us();
    if (!old_data_gone_ && now_us - checked_us_ >= kCheckEveryUs && owner_.keyspace_.size() != 0) {
      checked_us_ = now_us;
      if (const std::optional<std::string> shortage = guard_.check()) {
        log::warning("Giving up the old data before the snapshot has loaded: {}", *shortage);
        discard_old_data(Freeing::kNow);
      }
    }
    return snapshot_.read(into);
  }

  DataSwap& owner_;
  ByteSource& snapshot_;
  MemoryGuard guard_;
  int64_t checked_us_ = 0;
  bool old_data_gone_ = false;
};

std::optional<Status> DataSwap::keep_old_data(const std::string& spared) {
  if (keeping_ != nullptr) {
    if (!keeping_->done) return std::nullopt;
    if (!keeping_->outcome) {
      return fail(fmt::format(
          "the present data cannot be kept as a snapshot ({}); kept-snapshots-max 0 gives it up",
          keeping_->outcome.error().message));
    }
    kept_at_change_ = keeping_->change;
    return Status();
  }
  if (settings_.persistence.kept_snapshots_max == 0 || kept_at_change_ == changes_.count() ||
      (keyspace_.size() == 0 && snapshots_.options().libraries.empty())) {
    return Status();
  }
  if (!persistence_.may_fork()) return std::nullopt;
  keeping_ = std::make_shared<Keeping>();
  keeping_->change = changes_.count();
  keeping_->outcome = start_keeping(spared);
  if (!keeping_->outcome) keeping_->child_runs = false;
  keeping_->done = !keeping_->outcome;
  return std::nullopt;
}

Status DataSwap::start_keeping(const std::string& spared) {
  const Result<Saver::Paths> paths = persistence_.saver().new_paths();
  COWBELL_TRY(paths);
  SnapshotOptions options = snapshots_.options();
  options.spare_the_disk = settings_.persistence.appendonly;
  FileSystem& files = persistence_.files();
  const auto job = [&](SnapshotRunner& runner) {
    return write_snapshot_file(keyspace_, options, runner, files, folder_of(paths->temporary),
                               name_of(paths->temporary));
  };
  const auto done = [this, &files, keeping = keeping_, paths = *paths,
                     spared](const ChildEnd& end) {
    keeping->child_runs = false;
    persistence_.file_worker().post(
        [=, &files, &kept = persistence_.kept(), most = settings_.persistence.kept_snapshots_max] {
          keeping->outcome = end.succeeded() ? kept.add(paths.temporary, paths.rdb, most, spared)
                                             : fail(end.reason);
          files.remove(paths.temporary);
          keeping->done = true;
        });
  };
  return persistence_.slot().start(ChildKind::kSave, {}, job, done);
}

void DataSwap::stop_keeping() {
  if (keeping_ != nullptr && keeping_->child_runs) persistence_.slot().cancel(ChildKind::kSave);
  keeping_.reset();
}

void DataSwap::begin() {
  hooks_.data_replaced();
  persistence_.before_replacing_data();
}

void DataSwap::empty_databases(Freeing freeing) {
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    changes_.database_changing(number);
    keyspace_.database(number).clear(freeing);
  }
  changes_.flushed();
}

Result<rdb::Loaded> DataSwap::load_beside(ByteSource& source, uint64_t size, bool keep_expired,
                                          IncomingSnapshot* copy) {
  const Freeing freeing{settings_.replication.replica_lazy_flush};
  std::vector<std::unique_ptr<Database>> owned;
  std::vector<Database*> spares;
  for (int number = 0; number < keyspace_.database_count(); ++number) {
    spares.push_back(owned.emplace_back(std::make_unique<Database>(keyspace_, number)).get());
  }
  Beside beside(*this, source);
  Result<rdb::Loaded> loaded = persistence_.loading().load_rdb(
      beside, size, {.databases = spares, .keep_expired = keep_expired});
  if (loaded) beside.discard_old_data(freeing);
  for (Database* spare : spares) {
    if (loaded) {
      keyspace_.database(spare->number()).swap_contents(*spare);
      changes_.database_changing(spare->number());
    }
    spare->clear(loaded || !beside.old_data_is_gone() ? freeing : Freeing::kNow);
  }
  if (loaded) {
    persistence_.after_replacing_data(copy, *loaded);
  } else if (beside.old_data_is_gone()) {
    persistence_.go_back_to_files();
  }
  return loaded;
}

Result<rdb::Loaded> DataSwap::replace(IncomingSnapshot& snapshot) {
  return load_beside(snapshot, snapshot.size(), true, &snapshot);
}

Result<rdb::Loaded> DataSwap::replace(const std::string& path, bool keep_expired) {
  const auto file = persistence_.files().open(path, FileSystem::Access::kRead);
  COWBELL_TRY(file);
  const Result<uint64_t> size = (*file)->size();
  COWBELL_TRY(size);
  Result<rdb::Loaded> loaded = load_beside(**file, *size, keep_expired, nullptr);
  if (!loaded) return fail(fmt::format("cannot load {}: {}", path, loaded.error().message));
  persistence_.loaded_from(path);
  return loaded;
}

Status DataSwap::reload_rdb(const Reload& how) {
  if (how.save) {
    persistence_.slot().cancel_and_wait(ChildKind::kSave);
    COWBELL_TRY(persistence_.save());
  }
  const Result<std::string> path = persistence_.saver().path();
  COWBELL_TRY(path);
  if (how.flush && !how.save) return replace(*path, how.keep_expired).map([](const auto&) {});
  COWBELL_TRY(persistence_.files().size_of(*path));

  // After a save the data stays what it was, so the AOF and the replicas go on as they are. They
  // must then be told of each key that expires.
  if (!how.save) begin();
  if (how.flush) empty_databases(Freeing::kNow);
  const Result<rdb::Loaded> loaded = persistence_.loading().load_rdb_file(
      *path, {.keep_expired = how.keep_expired || (how.save && settings_.persistence.appendonly),
              .keep_expired_if_replicated = how.save,
              .overwrite = how.merge});
  if (!how.save) {
    persistence_.after_replacing_data(nullptr, loaded.value_or(rdb::Loaded{}));
  } else if (!loaded && how.flush) {
    begin();
    empty_databases(Freeing::kNow);
    persistence_.go_back_to_files();
  }
  return loaded.map([](const auto&) {});
}

Status DataSwap::reload_aof() {
  AofKeeper& aof = persistence_.aof();
  persistence_.slot().cancel_and_wait(ChildKind::kRewrite);
  COWBELL_TRY(aof.flush());
  const Result<aof::Folder*> folder = aof.folder();
  COWBELL_TRY(folder);
  if ((*folder)->live_names().empty()) return fail("there is no AOF");
  begin();
  empty_databases(Freeing::kNow);
  Status loaded =
      snapshots_.install_libraries({}).and_then([&] { return persistence_.load_aof(**folder); });
  if (loaded) {
    persistence_.after_replacing_data(nullptr, {});
  } else {
    empty_databases(Freeing::kNow);
    persistence_.go_back_to_files();
  }
  return loaded;
}

}  // namespace cowbell
