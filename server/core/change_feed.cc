#include "server/core/change_feed.h"

#include <utility>

#include "common/numbers.h"
#include "server/core/blocking.h"
#include "server/core/hooks.h"
#include "server/core/transactions.h"
#include "server/formats/resp/reply.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr std::string_view kMultiRequest = "*1\r\n$5\r\nMULTI\r\n";
constexpr std::string_view kExecRequest = "*1\r\n$4\r\nEXEC\r\n";

}  // namespace

ChangeFeed::ChangeFeed(Keyspace& keyspace, Transactions& transactions, Blocking& blocking,
                       const Hooks& hooks)
    : transactions_(transactions), blocking_(blocking), hooks_(hooks) {
  keyspace.set_observer(this);
}

void ChangeFeed::set_listening(KeyListener& listener, bool listening) {
  std::erase(listeners_, &listener);
  if (listening) listeners_.push_back(&listener);
}

void ChangeFeed::tell(int database, std::string_view key, KeyEvent kind, std::string_view event,
                      Client* by) {
  for (KeyListener* listener : listeners_) listener->on_key_event(database, key, kind, event, by);
}

void ChangeFeed::key_changed(int database, std::string_view key, KeyEvent kind,
                             std::string_view event, Client* by) {
  transactions_.touch(database, key, kind == KeyEvent::kExpired);
  blocking_.signal(database, key);
  tell(database, key, kind, event, by);
}

void ChangeFeed::database_changing(int database) {
  transactions_.touch_existing(database);
  blocking_.signal_all(database);
}

void ChangeFeed::database_swapped(int database) {
  transactions_.touch_arrived(database);
  blocking_.signal_all(database);
}

void ChangeFeed::flushed() {
  for (KeyListener* listener : listeners_) listener->on_flush();
}

void ChangeFeed::flushed_all() const { hooks_.flushed_all(); }

void ChangeFeed::on_created(int database, std::string_view key) {
  tell(database, key, KeyEvent::kNew, "new", nullptr);
}

void ChangeFeed::on_dropped(int database, std::string_view key, Reason reason, Freeing freeing) {
  const bool expired = reason == Reason::kExpired;
  key_changed(database, key, expired ? KeyEvent::kExpired : KeyEvent::kEvicted,
              expired ? "expired" : "evicted", nullptr);
  const std::array<std::string_view, 2> effect{freeing == Freeing::kLazily ? "UNLINK" : "DEL", key};
  add(log_, database, effect);
  add(replicas_, database, effect);
}

void ChangeFeed::on_fields_expired(int database, std::string_view key, Arguments names,
                                   bool emptied) {
  key_changed(database, key, KeyEvent::kHash, "hexpired", nullptr);
  if (emptied) key_changed(database, key, KeyEvent::kGeneric, "del", nullptr);
  std::vector<std::string_view> effect{"HDEL", key};
  effect.insert(effect.end(), names.begin(), names.end());
  add(log_, database, effect);
  add(replicas_, database, effect);
}

void ChangeFeed::log(int database, Arguments effect) {
  command_logged_ = in_unit_;
  if (log_.open) add(log_, database, effect);
  log_to_replicas(database, effect);
}

void ChangeFeed::add(Outlet& outlet, int database, Arguments effect) const {
  if (outlet.sink == nullptr) return;
  if (outlet.effects++ == 0) {
    // Skipped on delivery if this stays the only effect.
    outlet.unit.append(kMultiRequest);
    outlet.first_database = database;
  } else if (database != outlet.last_database) {
    const NumberText number(int64_t{database});
    append_command(outlet.unit, std::array<std::string_view, 2>{"SELECT", number});
  }
  outlet.last_database = database;
  append_command(outlet.unit, effect);
  if (!in_unit_) deliver(outlet);
}

void ChangeFeed::deliver(Outlet& outlet) {
  constexpr size_t kLargestKept = size_t{256} << 10;
  if (std::exchange(outlet.effects, 0) == 1) {
    outlet.unit.consume(kMultiRequest.size());
  } else {
    outlet.unit.append(kExecRequest);
  }
  if (outlet.sink != nullptr) {
    outlet.sink->append(outlet.first_database, outlet.last_database, outlet.unit.view());
  }
  outlet.unit.clear();
  if (outlet.unit.capacity() > kLargestKept) outlet.unit.trim();
}

void ChangeFeed::abandon_unit() {
  for (Outlet* outlet : {&log_, &replicas_}) {
    outlet->sink = nullptr;
    outlet->effects = 0;
    outlet->unit.clear();
  }
}

bool ChangeFeed::end_unit() {
  in_unit_ = false;
  if (log_.effects != 0) deliver(log_);
  if (replicas_.effects != 0) deliver(replicas_);
  return std::exchange(command_logged_, false);
}

}  // namespace cowbell
