// MIGRATE.

#include <algorithm>
#include <array>
#include <set>

#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/features/migration/commands.h"
#include "server/features/migration/migration_links.h"
#include "server/formats/rdb/payload.h"

namespace cowbell {

namespace {

struct MigrateOptions {
  explicit MigrateOptions(const Call& call) : keys(call.words().subspan(3, 1)) {
    for (size_t i = 6; i < call.size(); ++i) {
      if (call.is(i, "copy")) {
        copy = true;
      } else if (call.is(i, "replace")) {
        replace = true;
      } else if (call.is(i, "auth") || call.is(i, "auth2")) {
        const size_t count = call.is(i, "auth") ? 1 : 2;
        if (i + count >= call.size()) refuse_syntax();
        auth = {"AUTH"};
        while (auth.size() <= count) auth.push_back(call[++i]);
      } else if (call.is(i, "keys")) {
        if (!call[3].empty()) {
          refuse(
              "When using MIGRATE KEYS option, the key argument must be set to the empty string");
        }
        keys = call.words().subspan(i + 1);
        break;
      } else {
        refuse_syntax();
      }
    }
    const int64_t timeout = to_integer(call[5]);
    if (timeout > 0) timeout_ms = static_cast<int>(std::min<int64_t>(timeout, INT32_MAX));
    to_integer(call[4]);
  }

  Arguments keys;
  bool copy = false;
  bool replace = false;
  std::vector<std::string_view> auth;
  int timeout_ms = 1000;
};

// Sends one command and reads its reply, so that nothing is restored after a refused AUTH or
// SELECT.
void migrate_prepare(MigrationLink& link, Arguments words, int timeout_ms) {
  Buffer request;
  append_command(request, words);
  if (!link.send(request.view(), timeout_ms)) {
    refuse_with_code("IOERR error or timeout writing to target instance");
  }
  const Result<std::string> reply = link.read_line(timeout_ms);
  if (!reply) refuse_with_code("IOERR error or timeout reading to target instance");
  if (!reply->starts_with('+')) {
    refuse("Target instance replied with error: " + reply->substr(reply->empty() ? 0 : 1));
  }
}

void migrate_send(const Call& call, const MigrateOptions& options, const MigrationLink& link,
                  const std::vector<const Entry*>& entries) {
  constexpr size_t kBatchBytes = size_t{64} << 10;
  Buffer requests;
  for (const Entry* entry : entries) {
    const NumberText ttl(entry->timed() ? std::max<int64_t>(entry->expires_at() - call.now_ms(), 1)
                                        : 0);
    const std::string payload =
        rdb::dump_value(entry->value(), call.settings().persistence.rdbcompression,
                        call.settings().persistence.rdb_format == RdbFormat::kValkey);
    const std::array<std::string_view, 5> words{"RESTORE", entry->key(), ttl, payload, "REPLACE"};
    append_command(requests, Arguments(words).first(options.replace ? 5 : 4));
    if (requests.size() < kBatchBytes && entry != entries.back()) continue;
    if (!link.send(requests.view(), options.timeout_ms)) {
      refuse_with_code("IOERR error or timeout writing to target instance");
    }
    requests.clear();
  }
}

void migrate(Call& call, MigrationLinks& links) {
  const MigrateOptions options(call);
  std::vector<std::string_view> keys;
  std::vector<const Entry*> entries;
  std::set<std::string_view> seen;
  for (const std::string_view key : options.keys) {
    if (const Entry* entry = seen.insert(key).second ? call.read(key) : nullptr) {
      keys.push_back(key);
      entries.push_back(entry);
    }
  }
  if (keys.empty()) return call.reply().status("NOKEY");

  const std::string host(call[1]);
  const std::string port(call[2]);
  Result<MigrationLink> link =
      links.take(host, port, call.settings().network.bind_source_addr, options.timeout_ms);
  if (!link) refuse_with_code("IOERR error or timeout connecting to the client");
  if (!options.auth.empty()) migrate_prepare(*link, options.auth, options.timeout_ms);
  migrate_prepare(*link, std::array<std::string_view, 2>{"SELECT", call[4]}, options.timeout_ms);
  migrate_send(call, options, *link, entries);

  // A key goes only once the other side has confirmed it.
  std::vector<std::string_view> effect{"DEL"};
  std::string error;
  bool in_step = true;
  for (const std::string_view key : keys) {
    const Result<std::string> reply = link->read_line(options.timeout_ms);
    if (in_step = reply && (reply->starts_with('+') || reply->starts_with('-')); !in_step) {
      if (error.empty()) error = "IOERR error or timeout reading to target instance";
      break;
    }
    if (reply->starts_with('-')) {
      if (error.empty()) error = "ERR Target instance replied with error: " + reply->substr(1);
    } else if (!options.copy && call.remove(key)) {
      effect.push_back(key);
    }
  }
  if (effect.size() > 1) call.log_as(effect);
  if (in_step) links.keep(host, port, std::move(*link));
  return error.empty() ? call.reply().ok() : call.reply().error(error);
}

constexpr uint16_t kMigrateKeyFlags = kKeyRW | kKeyAccess | kKeyDelete;

void migrate_keys(Arguments words, KeyVisitor& visitor) {
  for (size_t i = 6; i < words.size(); ++i) {
    if (equals_ignoring_case(words[i], "keys")) {
      for (const std::string_view key : words.subspan(i + 1)) visitor.visit(key, kMigrateKeyFlags);
      return;
    }
    if (equals_ignoring_case(words[i], "auth")) {
      i += 1;
    } else if (equals_ignoring_case(words[i], "auth2")) {
      i += 2;
    }
  }
  visitor.visit(words[3], kMigrateKeyFlags);
}

}  // namespace

void add_migrate_commands(CommandTable& table, MigrationLinks& links) {
  // clang-format off
  static constexpr FeatureCommand<MigrationLinks&> kCommands[] = {
    {"migrate", migrate, -6, kWrite, kAclKeyspace | kAclDangerous, {key_at(3, kMigrateKeyFlags), keys_unknown(kMigrateKeyFlags)}, "Moves keys to another server.", migrate_keys},
  };
  // clang-format on
  table.add(kCommands, links);
}

}  // namespace cowbell
