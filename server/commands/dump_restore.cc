// DUMP and RESTORE.

#include <vector>

#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/command.h"
#include "server/formats/rdb/payload.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

void key_dump(Call& call) {
  const Entry* entry = call.read(call[1]);
  if (entry == nullptr) return call.reply().null();
  call.reply().bulk(rdb::dump_value(entry->value(), call.settings().persistence.rdbcompression,
                                    call.settings().persistence.rdb_format == RdbFormat::kValkey));
}

struct RestoreOptions {
  explicit RestoreOptions(const Call& call) {
    const AccessTracker& tracker = call.keyspace().access();
    bool has_idle = false;
    bool has_frequency = false;
    for (size_t i = 4; i < call.size(); ++i) {
      const bool has_value = i + 1 < call.size();
      if (call.is(i, "replace")) {
        replace = true;
      } else if (call.is(i, "absttl")) {
        absolute = true;
      } else if (call.is(i, "idletime") && has_value && !has_frequency) {
        const int64_t seconds = to_integer(call[++i]);
        if (seconds < 0) refuse("Invalid IDLETIME value, must be >= 0");
        access = tracker.for_idle_seconds(std::min<int64_t>(seconds, INT32_MAX));
        has_idle = true;
      } else if (call.is(i, "freq") && has_value && !has_idle) {
        const int64_t frequency = to_integer(call[++i]);
        if (frequency < 0 || frequency > 255) refuse("Invalid FREQ value, must be >= 0 and <= 255");
        access = tracker.for_frequency(frequency);
        has_frequency = true;
      } else {
        refuse_syntax();
      }
    }
  }

  bool replace = false;
  bool absolute = false;
  std::optional<AccessStamp> access;
};

void key_restore(Call& call) {
  const RestoreOptions options(call);
  const std::string_view key = call[1];
  if (!options.replace && call.database().peek(key) != nullptr) {
    refuse_with_code("BUSYKEY Target key name already exists.");
  }
  const int64_t ttl = to_integer(call[2]);
  if (ttl < 0) refuse("Invalid TTL value, must be >= 0");
  int64_t expiry = ttl == 0 ? kNoExpiry : ttl;
  if (ttl != 0 && !options.absolute && __builtin_add_overflow(ttl, call.now_ms(), &expiry)) {
    refuse("invalid expire time in 'restore' command");
  }
  const std::optional<rdb::Payload> payload = rdb::Payload::open(call[3]);
  if (!payload) refuse("DUMP payload version or checksum are wrong");
  // Expired fields are kept, so that the AOF and the replicas get the same value. They go later.
  const auto value = payload->value(call.context());
  if (!value) refuse("Bad data format");

  call.reply().ok();
  const bool keeps_expired = call.keyspace().replaying() || call.on_replica();
  if (expiry != kNoExpiry && expiry <= call.now_ms() && !keeps_expired) {
    if (call.remove(key)) call.log_as({"DEL", key});
    return;
  }
  const Type type = (*value)->value().type;
  const std::optional<Type> old = call.type_to_replace(call.database(), key);
  Entry* entry = call.database().put_anew(key, (*value)->release(), expiry);
  entry->set_access(options.access.value_or(call.keyspace().access().for_new_key()));
  call.changed(key, KeyEvent::kGeneric, "restore");
  call.replaced(call.database(), key, old, type);
  if (ttl == 0 || options.absolute) return;
  const NumberText absolute(expiry);
  std::vector<std::string_view> effect(call.words().begin(), call.words().end());
  effect[2] = absolute;
  effect.emplace_back("ABSTTL");
  call.log_as(effect);
}

}  // namespace

CommandFamily dump_restore_commands() {
  constexpr uint32_t kDangerous = kAclKeyspace | kAclDangerous;
  constexpr KeySpec kRestored = key_at(1, kKeyOW | kKeyUpdate);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"dump", key_dump, 2, kReadOnly, kAclKeyspace, {key_at(1, kKeyRO | kKeyAccess)}, "Gives a key's value in the form that RESTORE takes."},
    {"restore", key_restore, -4, kWrite | kDenyOom, kDangerous, {kRestored}, "Creates a key from what DUMP gave."},
    {"restore-asking", key_restore, -4, kWrite | kDenyOom | kAsking, kDangerous, {kRestored}, "The same as RESTORE, as a cluster node sends it."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
