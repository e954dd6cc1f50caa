#include "server/features/replication/data_swap.h"

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/change_feed.h"
#include "server/features/persistence/memory_guard.h"
#include "server/features/persistence/persistence.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

class DataSwap::Attempt final : public ByteSource {
 public:
  Attempt(DataSwap& owner, ByteSource& snapshot, FunctionRef<void()> on_old_data_gone)
      : owner_(owner),
        snapshot_(snapshot),
        on_old_data_gone_(on_old_data_gone),
        guard_(owner_.kernel_root_) {}

  Result<rdb::Loaded> run(uint64_t size) {
    Keyspace& keyspace = owner_.keyspace_;
    const Freeing freeing{owner_.settings_.replica_lazy_flush};
    std::vector<std::unique_ptr<Database>> owned;
    std::vector<Database*> spares;
    for (int number = 0; number < keyspace.database_count(); ++number) {
      spares.push_back(owned.emplace_back(std::make_unique<Database>(keyspace, number)).get());
    }
    Result<rdb::Loaded> loaded = owner_.persistence_.loading().load_rdb(
        *this, size, {.databases = spares, .keep_due = true});
    if (loaded) discard_old_data(freeing);
    for (Database* spare : spares) {
      if (loaded) {
        keyspace.database(spare->number()).swap_contents(*spare);
        owner_.changes_.database_changing(spare->number());
      }
      spare->clear(freeing);
    }
    if (loaded) owner_.changes_.add_to_count(loaded->keys + 1);
    return loaded;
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

  void discard_old_data(Freeing freeing) {
    if (std::exchange(old_data_gone_, true)) return;
    on_old_data_gone_();
    // A child would keep the old data's memory, and its file would be out of date.
    for (const ChildKind kind : {ChildKind::kSave, ChildKind::kRewrite, ChildKind::kSync}) {
      owner_.persistence_.slot().cancel_and_wait(kind);
    }
    owner_.persistence_.aof().start_over();
    for (int number = 0; number < owner_.keyspace_.database_count(); ++number) {
      owner_.changes_.database_changing(number);
      owner_.keyspace_.database(number).clear(freeing);
    }
    owner_.changes_.flushed();
  }

  DataSwap& owner_;
  ByteSource& snapshot_;
  FunctionRef<void()> on_old_data_gone_;
  MemoryGuard guard_;
  int64_t checked_us_ = 0;
  bool old_data_gone_ = false;
};

Result<rdb::Loaded> DataSwap::replace(ByteSource& snapshot, uint64_t size,
                                      FunctionRef<void()> on_old_data_gone) {
  return Attempt(*this, snapshot, on_old_data_gone).run(size);
}

}  // namespace cowbell
