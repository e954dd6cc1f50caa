#include "server/features/replication/data_swap.h"

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/change_feed.h"
#include "server/core/server_state.h"
#include "server/features/persistence/memory_guard.h"
#include "server/features/persistence/persistence.h"

namespace cowbell {
namespace {

class DataSwap final : public ByteSource {
 public:
  DataSwap(Services& services, ByteSource& snapshot, FunctionRef<void()> on_old_data_gone)
      : services_(services),
        snapshot_(snapshot),
        on_old_data_gone_(on_old_data_gone),
        guard_(services.state.kernel_root) {}

  Result<rdb::Loaded> run(uint64_t size) {
    Keyspace& keyspace = services_.keyspace;
    const Freeing freeing{services_.settings.replication.replica_lazy_flush};
    std::vector<std::unique_ptr<Database>> owned;
    std::vector<Database*> spares;
    for (int number = 0; number < keyspace.database_count(); ++number) {
      spares.push_back(owned.emplace_back(std::make_unique<Database>(keyspace, number)).get());
    }
    Result<rdb::Loaded> loaded = services_.persistence.loading().load_rdb(
        *this, size, {.databases = spares, .keep_due = true});
    if (loaded) discard_old_data(freeing);
    for (Database* spare : spares) {
      if (loaded) {
        keyspace.database(spare->number()).swap_contents(*spare);
        services_.changes.database_changing(spare->number());
      }
      spare->clear(freeing);
    }
    if (loaded) services_.state.changes += loaded->keys + 1;
    return loaded;
  }

 private:
  Result<size_t> read(std::span<char> into) override {
    constexpr int64_t kCheckEveryUs = 5000;
    const int64_t now_us = services_.clock.monotonic_us();
    if (!old_data_gone_ && now_us - checked_us_ >= kCheckEveryUs &&
        services_.keyspace.size() != 0) {
      checked_us_ = now_us;
      if (const std::optional<std::string> shortage = guard_.check()) {
        log::warning("Giving up the old data before the snapshot has loaded: {}", *shortage);
        discard_old_data(Freeing::kNow);
      }
    }
    return snapshot_.read(into);
  }

  void discard_old_data(Freeing freeing) {
    if (std::exchange(old_data_gone_, true)) return;
    on_old_data_gone_();
    // A child would keep the old data's memory, and its file would be out of date.
    for (const ChildKind kind : {ChildKind::kSave, ChildKind::kRewrite, ChildKind::kSync}) {
      services_.persistence.slot().cancel_and_wait(kind);
    }
    services_.persistence.aof().start_over();
    for (int number = 0; number < services_.keyspace.database_count(); ++number) {
      services_.changes.database_changing(number);
      services_.keyspace.database(number).clear(freeing);
    }
    services_.changes.flushed();
  }

  Services& services_;
  ByteSource& snapshot_;
  FunctionRef<void()> on_old_data_gone_;
  MemoryGuard guard_;
  int64_t checked_us_ = 0;
  bool old_data_gone_ = false;
};

}  // namespace

Result<rdb::Loaded> replace_data(Services& services, ByteSource& snapshot, uint64_t size,
                                 FunctionRef<void()> on_old_data_gone) {
  return DataSwap(services, snapshot, on_old_data_gone).run(size);
}

}  // namespace cowbell
