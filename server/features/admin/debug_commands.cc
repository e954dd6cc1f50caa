// DEBUG. As in Redis it is one command, so access rules and COMMAND know nothing of its parts.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "common/log.h"
#include "common/random.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/change_feed.h"
#include "server/core/command_table.h"
#include "server/core/status.h"
#include "server/core/ticker.h"
#include "server/core/transactions.h"
#include "server/features/acl/acl.h"
#include "server/features/admin/commands.h"
#include "server/features/admin/digest.h"
#include "server/features/persistence/data_swap.h"
#include "server/features/replication/history.h"
#include "server/formats/rdb/payload.h"
#include "server/store/keyspace/expirer.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/types/describe.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

void debug_sleep(Call& call) {
  constexpr double kLongestSeconds = 1e9;
  const double seconds = std::clamp(to_double(call[2]), 0.0, kLongestSeconds);
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  call.reply().ok();
}

// What a transaction has written is in memory but not yet in the log, and a reload would part them.
void debug_require_quiet(const Call& call, DebugParts parts) {
  if (parts.load_status.loading) refuse_with_code("LOADING Redis is loading the dataset in memory");
  if (call.nested()) refuse("Command not allowed inside a transaction");
}

void debug_reload(Call& call, DebugParts parts) {
  DataSwap::Reload how{.keep_expired = call.on_replica()};
  for (size_t i = 2; i < call.size(); ++i) {
    if (call.is(i, "nosave")) {
      how.save = false;
    } else if (call.is(i, "noflush")) {
      how.flush = false;
    } else if (call.is(i, "merge")) {
      how.merge = true;
    } else {
      refuse("DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.");
    }
  }
  debug_require_quiet(call, parts);
  if (const Status loaded = parts.data_swap.reload_rdb(how); !loaded) {
    refuse("Error trying to load the RDB dump: " + loaded.error().message);
  }
  call.reply().ok();
}

void debug_loadaof(Call& call, DebugParts parts) {
  debug_require_quiet(call, parts);
  if (const Status loaded = parts.data_swap.reload_aof(); !loaded) {
    refuse("Error trying to load the AOF files: " + loaded.error().message);
  }
  call.reply().ok();
}

void debug_set_active_expire(Call& call, DebugParts parts) {
  parts.expirer.set_enabled(to_integer(call[2]) != 0);
  call.reply().ok();
}

// As in Redis, these keys reach neither the AOF nor replicas.
void debug_populate(Call& call, DebugParts parts) {
  const int64_t count = to_non_negative(call[2]);
  const std::string_view prefix = call.size() > 3 ? call[3] : "key";
  const size_t size = call.size() > 4 ? to_non_negative(call[4]) : 0;
  if (size > call.max_string_size())
    refuse("string exceeds maximum allowed size (proto-max-bulk-len)");
  debug_require_quiet(call, parts);
  for (int64_t i = 0; i < count; ++i) {
    const std::string key = fmt::format("{}:{}", prefix, i);
    if (call.database().peek(key) != nullptr) continue;
    std::string value = fmt::format("value:{}", i);
    if (size != 0) value.resize(size);
    call.database().put(key, make_string(call.keyspace().heap(), value));
    parts.transactions.touch(call.database().number(), key, false);
  }
  call.reply().ok();
}

void debug_object(Call& call) {
  const Entry* entry = call.database().table().find(call[2]);
  if (entry == nullptr) refuse("no such key");
  constexpr size_t kTagAndFooter = 11;
  const bool compress = call.settings().persistence.rdbcompression;
  call.reply().status(fmt::format(
      "Value at:{} refcount:1 encoding:{} serializedlength:{} lru:{} lru_seconds_idle:{}",
      static_cast<const void*>(entry), encoding_name(entry->value()),
      rdb::dump_value(entry->value(), compress).size() - kTagAndFooter,
      call.keyspace().stamps().of(*entry).bits,
      call.keyspace().access().idle_seconds(call.keyspace().stamps().of(*entry))));
}

void debug_digest(Call& call) { call.reply().status(digest_of_keyspace(call.keyspace())); }

void debug_digest_value(Call& call) {
  call.reply().array(call.size() - 2);
  for (const std::string_view key : call.words().subspan(2)) {
    call.reply().status(digest_of_value(call.database().table().find(key)));
  }
}

void debug_error(Call& call) { call.reply().error(call[2]); }

void debug_log(Call& call) {
  log::warning("DEBUG LOG: {}", call[2]);
  call.reply().ok();
}

void debug_crash(Call& call) {
  log::warning("Crashing at the request of DEBUG {}", to_upper(call[1]));
  log::flush();
  std::raise(call.is(1, "segfault") ? SIGSEGV : SIGABRT);
}

void debug_pause_cron(Call& call, DebugParts parts) {
  parts.ticker.set_paused(to_integer(call[2]) != 0);
  call.reply().ok();
}

void debug_replicate(Call& call) {
  call.changes().log_to_replicas(call.database().number(), call.words().subspan(2));
  call.reply().ok();
}

void debug_change_repl_id(Call& call, DebugParts parts) {
  parts.history.branch(secure_random_hex(History::kIdLength));
  parts.history.branch(secure_random_hex(History::kIdLength));  // The former one too.
  call.reply().ok();
}

void debug_rewrite_all(Call& call, DebugParts parts) {
  if (parts.config.file().empty()) refuse("The server is running without a config file");
  const Status written = parts.config.rewrite(parts.acl.config_lines(), /*with_defaults=*/true);
  if (!written) refuse("CONFIG-REWRITE-FORCE-ALL failed: " + written.error().message);
  call.reply().ok();
}

// The manual's table of directives is made from this.
void debug_directives(Call& call, DebugParts parts) {
  Reply& reply = call.reply();
  reply.array(parts.config.directives().size());
  for (const Directive& directive : parts.config.directives()) {
    reply.array(4);
    reply.bulk(directive.name);
    reply.bulk(directive.alias);
    reply.bulk(parts.config.default_of(directive));
    reply.bulk(directive.has(kFixed)       ? "fixed"
               : directive.has(kInert)     ? "inert"
               : directive.has(kStartOnly) ? "start-only"
                                           : "changeable");
  }
}

// The samples are those that client libraries' tests expect.
void debug_protocol(Call& call) {
  constexpr std::string_view kBigNumber = "1234567999999999999999999999999999999";
  Reply& reply = call.reply();
  if (call.is(2, "string")) return reply.bulk("Hello World");
  if (call.is(2, "integer")) return reply.integer(12345);
  if (call.is(2, "double")) return reply.number(3.141);
  if (call.is(2, "null")) return reply.null();
  if (call.is(2, "verbatim")) return reply.verbatim("This is a verbatim\nstring");
  if (call.is(2, "true") || call.is(2, "false")) return reply.boolean(call.is(2, "true"));
  if (call.is(2, "bignum")) {
    return reply.resp3() ? reply.raw(fmt::format("({}\r\n", kBigNumber)) : reply.bulk(kBigNumber);
  }
  if (call.is(2, "attrib")) {
    if (reply.resp3()) reply.raw("|1\r\n$14\r\nkey-popularity\r\n*2\r\n$7\r\nkey:123\r\n:90\r\n");
    return reply.bulk("Some real reply following the attribute");
  }
  if (call.is(2, "push")) {
    if (!reply.resp3()) refuse("RESP2 is not supported by this command");
    reply.raw(">2\r\n$16\r\nserver-cpu-usage\r\n:42\r\n");
    return reply.bulk("Some real reply following the push reply");
  }
  const bool is_map = call.is(2, "map");
  if (!is_map && !call.is(2, "set") && !call.is(2, "array")) {
    refuse(
        "Wrong protocol type name. Please use one of the following: "
        "string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false");
  }
  is_map ? reply.map(3) : call.is(2, "set") ? reply.set(3) : reply.array(3);
  for (int i = 0; i < 3; ++i) {
    reply.integer(i);
    if (is_map) reply.boolean(i == 1);
  }
}

void debug_help(Call& call);

struct DebugSubcommand {
  std::string_view name;
  FeatureHandler<DebugParts> run;
  size_t least_arguments;
  size_t most_arguments;
  std::string_view usage;
};

constexpr DebugSubcommand kDebugSubcommands[] = {
    {"ASSERT", debug_crash, 0, 0, ": aborts the process."},
    {"CHANGE-REPL-ID", debug_change_repl_id, 0, 0, ": has replicas need a full sync."},
    {"CONFIG-REWRITE-FORCE-ALL", debug_rewrite_all, 0, 0,
     ": CONFIG REWRITE, with the defaults too."},
    {"DIRECTIVES", debug_directives, 0, 0, ": each one's name, alias, default and kind."},
    {"DIGEST", debug_digest, 0, 0, ": a fingerprint of all the data."},
    {"DIGEST-VALUE", debug_digest_value, 0, SIZE_MAX, " <key>...: a fingerprint of each value."},
    {"ERROR", debug_error, 1, 1, " <text>: replies with that error."},
    {"HELP", debug_help, 0, 0, ": this list."},
    {"LOADAOF", debug_loadaof, 0, 0, ": empties the server and replays the AOF."},
    {"LOG", debug_log, 1, 1, " <text>: writes a line to the log."},
    {"OBJECT", debug_object, 1, 1, " <key>: how a value is stored."},
    {"OOM", debug_crash, 0, 0, ": aborts the process."},
    {"PANIC", debug_crash, 0, 0, ": aborts the process."},
    {"PAUSE-CRON", debug_pause_cron, 1, 1, " <0|1>: resumes or stops the periodic work."},
    {"POPULATE", debug_populate, 1, 3, " <count> [<prefix> [<size>]]: adds strings, unlogged."},
    {"PROTOCOL", debug_protocol, 1, 1, " <type>: a sample reply of that type."},
    {"RELOAD", debug_reload, 0, SIZE_MAX, " [NOSAVE] [NOFLUSH] [MERGE]: saves and loads the RDB."},
    {"REPLICATE", debug_replicate, 1, SIZE_MAX, " <word>...: sends a command to replicas only."},
    {"SEGFAULT", debug_crash, 0, 0, ": ends the process with SIGSEGV."},
    {"SET-ACTIVE-EXPIRE", debug_set_active_expire, 1, 1, " <0|1>: stops or resumes active expiry."},
    {"SLEEP", debug_sleep, 1, 1, " <seconds>: stalls the whole server."},
};

void debug_help(Call& call) {
  call.reply().array(std::size(kDebugSubcommands));
  for (const DebugSubcommand& subcommand : kDebugSubcommands) {
    call.reply().status(fmt::format("{}{}", subcommand.name, subcommand.usage));
  }
}

void debug_any(Call& call, DebugParts parts) {
  const size_t arguments = call.size() - 2;
  for (const DebugSubcommand& subcommand : kDebugSubcommands) {
    if (call.is(1, subcommand.name) && arguments >= subcommand.least_arguments &&
        arguments <= subcommand.most_arguments) {
      return subcommand.run.plain != nullptr ? subcommand.run.plain(call)
                                             : subcommand.run.with_parts(call, parts);
    }
  }
  call.refuse_subcommand_syntax();
}

// clang-format off
constexpr FeatureCommand<DebugParts> kDebugCommands[] = {
    {"debug", debug_any, -2, kAdmin | kNoScript | kLoading | kStale | kProtected, 0, {}, "Inspects or disturbs the server, for tests."},
};
// clang-format on

}  // namespace

void add_debug_commands(CommandTable& table, DebugParts parts) { table.add(kDebugCommands, parts); }

}  // namespace cowbell
