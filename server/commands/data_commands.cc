#include "server/commands/data_commands.h"

#include "server/core/command_table.h"

namespace cowbell {

void add_data_commands(CommandTable& table) {
  table.add(bitmaps_commands());
  table.add(counters_commands());
  table.add(databases_commands());
  table.add(dump_restore_commands());
  table.add(expire_commands());
  table.add(geo_commands());
  table.add(hash_expire_commands());
  table.add(hashes_commands());
  table.add(hyperloglog_commands());
  table.add(keys_commands());
  table.add(lcs_commands());
  table.add(lists_commands());
  table.add(object_commands());
  table.add(sets_commands());
  table.add(sorted_set_algebra_commands());
  table.add(sorted_set_ranges_commands());
  table.add(sorted_sets_commands());
  table.add(sorting_commands());
  table.add(stream_deletes_commands());
  table.add(stream_groups_commands());
  table.add(stream_idempotence_commands());
  table.add(stream_info_commands());
  table.add(stream_pending_commands());
  table.add(stream_reads_commands());
  table.add(streams_commands());
  table.add(strings_commands());
}

}  // namespace cowbell
