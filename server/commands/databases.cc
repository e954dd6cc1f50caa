#include "server/core/call.h"
#include "server/core/change_feed.h"
#include "server/core/client.h"
#include "server/core/command.h"

namespace cowbell {
namespace {

void flush_databases(Call& call, int first, int end) {
  if (call.size() > 2 || (call.size() == 2 && !call.is(1, "sync") && !call.is(1, "async")))
    refuse_syntax();
  const bool lazily =
      call.size() == 1 ? call.keyspace().settings().lazyfree_lazy_user_flush : call.is(1, "async");
  ChangeFeed& changes = call.changes();
  for (int number = first; number < end; ++number) {
    Database& database = call.keyspace().database(number);
    changes.database_changing(number);
    call.changed_everything(database.size());
    database.clear(Freeing{lazily});
  }
  changes.flushed();
  call.reply().ok();
}

void database_flushdb(Call& call) {
  flush_databases(call, call.database().number(), call.database().number() + 1);
}

void database_flushall(Call& call) {
  flush_databases(call, 0, call.keyspace().database_count());
  call.changes().flushed_all();
}

void database_swapdb(Call& call) {
  to_integer_in(call[1], INT32_MIN, INT32_MAX, "invalid first DB index");
  to_integer_in(call[2], INT32_MIN, INT32_MAX, "invalid second DB index");
  Database& first = call.to_database(call[1]);
  Database& second = call.to_database(call[2]);
  if (&first != &second) {
    for (const Database* each : {&first, &second}) call.changes().database_changing(each->number());
    first.swap_contents(second);
    for (const Database* each : {&first, &second}) call.changes().database_swapped(each->number());
  }
  call.changed_everything(1);
  call.reply().ok();
}

void database_select(Call& call) {
  call.client().database = call.to_database(call[1]).number();
  call.reply().ok();
}

void database_dbsize(Call& call) { call.reply().integer(int64_t(call.database().size())); }

}  // namespace

CommandFamily databases_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"dbsize", database_dbsize, 1, kReadOnly | kFast, kAclKeyspace, {}, "Counts the database's keys."},
    {"flushall", database_flushall, -1, kWrite, kAclKeyspace | kAclDangerous, {}, "Empties every database."},
    {"flushdb", database_flushdb, -1, kWrite, kAclKeyspace | kAclDangerous, {}, "Empties the database."},
    {"select", database_select, 2, kLoading | kStale | kFast, kAclConnection, {}, "Changes the connection's database."},
    {"swapdb", database_swapdb, 3, kWrite | kFast, kAclKeyspace | kAclDangerous, {}, "Exchanges two databases' keys."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
