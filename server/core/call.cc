#include "server/core/call.h"

#include <fmt/core.h>

#include <cmath>

#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/blocking.h"
#include "server/core/call_stack.h"
#include "server/core/change_feed.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/status.h"

namespace cowbell {

void refuse(std::string_view reason) { throw Refusal{fmt::format("ERR {}", reason)}; }
void refuse_with_code(std::string message) { throw Refusal{std::move(message)}; }
void refuse_syntax() { refuse("syntax error"); }
void refuse_wrong_type() {
  refuse_with_code("WRONGTYPE Operation against a key holding the wrong kind of value");
}

int64_t to_integer(std::string_view word, std::string_view reason) {
  const std::optional<int64_t> value = parse_int64(word);
  if (!value) refuse(reason.empty() ? "value is not an integer or out of range" : reason);
  return *value;
}

int64_t to_integer_in(std::string_view word, int64_t least, int64_t most, std::string_view reason) {
  const int64_t value = to_integer(word, reason);
  if (least <= value && value <= most) return value;
  if (!reason.empty()) refuse(reason);
  refuse(fmt::format("value is out of range, value must between {} and {}", least, most));
}

int64_t to_non_negative(std::string_view word, std::string_view reason) {
  return to_integer_in(word, 0, INT64_MAX,
                       reason.empty() ? "value is out of range, must be positive" : reason);
}

double to_double(std::string_view word, std::string_view reason) {
  const std::optional<double> value = parse_double(word);
  if (!value) refuse(reason.empty() ? "value is not a valid float" : reason);
  return *value;
}

Call::Call(const Scope& scope, Client& client, const KnownCommand& command, Arguments words)
    : scope_(scope),
      client_(client),
      reply_(client.reply),
      keyspace_(scope.keyspace),
      database_(keyspace_.database(client.database)),
      command_(command),
      words_(words) {}

const ValueContext& Call::context() const { return keyspace_.context(); }
int64_t Call::now_ms() const { return keyspace_.now_ms(); }

std::string_view Call::name() const { return command_.name; }
bool Call::on_replica() const { return scope_.role.is_replica; }
bool Call::nested() const { return scope_.calls.nested(); }

size_t Call::max_string_size() const {
  return client_.is_replayed() ? UINT32_MAX : scope_.settings.network.proto_max_bulk_len;
}

void Call::refuse_arity() const { refuse_with_code(CommandTable::arity_error(name())); }

void Call::refuse_subcommand_syntax() const {
  refuse(fmt::format("unknown subcommand or wrong number of arguments for '{}'. Try {} HELP.",
                     words_[1].substr(0, 128), to_upper(words_[0])));
}

Database& Call::to_database(std::string_view word) const {
  const int64_t number = to_integer_in(word, INT32_MIN, INT32_MAX);
  if (number < 0 || number >= keyspace_.database_count()) refuse("DB index is out of range");
  return keyspace_.database(static_cast<int>(number));
}

const Entry* Call::counted(const Entry* entry, std::string_view key) const {
  if (entry != nullptr) {
    ++keyspace_.stats().hits;
  } else {
    ++keyspace_.stats().misses;
    scope_.changes.key_missed(database_.number(), key, &client_);
  }
  return entry;
}

const Entry* Call::read(std::string_view key) const {
  return counted(client_.no_touch ? database_.peek(key) : database_.find(key), key);
}
const Entry* Call::peek(std::string_view key) const { return counted(database_.peek(key), key); }

std::optional<Value> Call::read(std::string_view key, Type type) const {
  const Entry* entry = read(key);
  if (entry == nullptr) return std::nullopt;
  if (entry->type() != type) refuse_wrong_type();
  return entry->value();
}

KeyCell Call::open(std::string_view key, Type type) const {
  Entry* untouched = client_.no_touch ? database_.peek(key) : nullptr;
  KeyCell cell =
      untouched != nullptr ? KeyCell(database_, key, untouched) : KeyCell(database_, key, type);
  if (cell.exists() && cell.entry()->type() != type) refuse_wrong_type();
  return cell;
}

void Call::changed_in(const Database& database, std::string_view key, KeyEvent kind,
                      std::string_view event, size_t count) {
  changed_everything(count);
  if (keyspace_.settings().counts_only_changes()) database.note_change(key);
  scope_.changes.key_changed(database.number(), key, kind, event, &client_);
}

void Call::changed_unwatched(std::string_view key, KeyEvent kind, std::string_view event) {
  changed_everything(1);
  scope_.blocking.signal(database_.number(), key);
  scope_.changes.tell(database_.number(), key, kind, event, &client_);
}

std::optional<Type> Call::type_to_replace(const Database& database, std::string_view key) const {
  const Entry* old = scope_.changes.has_listeners() ? database.table().find(key) : nullptr;
  if (old == nullptr || keyspace_.is_expired(*old)) return std::nullopt;
  return old->type();
}

void Call::replaced(const Database& database, std::string_view key, std::optional<Type> old,
                    Type type) const {
  if (!old) return;
  ChangeFeed& changes = scope_.changes;
  changes.tell(database.number(), key, KeyEvent::kOverwritten, "overwritten", &client_);
  if (*old != type)
    changes.tell(database.number(), key, KeyEvent::kTypeChanged, "type_changed", &client_);
}

bool Call::remove(std::string_view key) {
  // As in Redis, a key past its TTL is reported as deleted here, not as expired.
  Entry* entry = database_.table().find(database_.table().hash(key), key);
  if (entry == nullptr) return false;
  database_.erase(*entry, Freeing{keyspace_.settings().lazyfree_lazy_server_del});
  changed(key, KeyEvent::kGeneric, "del", 0);
  return true;
}

void Call::changed_everything(size_t count) {
  changed_ = true;
  scope_.changes.add_to_count(count);
}

void Call::log_as(Arguments effect) {
  logs_itself_ = false;
  scope_.changes.log(database_.number(), effect);
}

int64_t Call::to_block_deadline(std::string_view seconds) const {
  const std::optional<long double> value = parse_long_double(seconds);
  if (!value) refuse("timeout is not a float or out of range");
  const long double milliseconds = std::ceil(*value * 1000);
  // Redis says so of a timeout that overflows, too.
  if (milliseconds < 0 || milliseconds > static_cast<long double>(INT64_MAX))
    refuse("timeout is negative");
  if (milliseconds > static_cast<long double>(INT64_MAX - now_ms()))
    refuse("timeout is out of range");
  return milliseconds == 0 ? 0 : now_ms() + static_cast<int64_t>(milliseconds);
}

bool Call::may_block() const { return client_.kind == Client::Kind::kNormal && !nested(); }

void Call::block(Arguments keys, Type type, int64_t deadline_ms, Arguments retry,
                 std::optional<std::string_view> rivalry) {
  scope_.blocking.wait_for_keys(client_, *client_.last_command, retry.empty() ? words_ : retry,
                                keys, type, deadline_ms, rivalry);
}

void Call::wake_waiters_at(std::string_view key, int64_t unix_ms) const {
  scope_.blocking.signal_at(database_.number(), key, unix_ms);
}

std::optional<std::string_view> Call::ready_key() const {
  if (!scope_.blocking.is_retrying(client_)) return std::nullopt;
  return scope_.blocking.ready_key();
}

}  // namespace cowbell
