#pragma once

// The commands on keys and their values. NAME.cc defines NAME_commands().

#include "server/core/command.h"

namespace cowbell {

class CommandTable;

void add_data_commands(CommandTable& table);

CommandFamily bitmaps_commands();
CommandFamily counters_commands();
CommandFamily databases_commands();
CommandFamily dump_restore_commands();
CommandFamily expire_commands();
CommandFamily geo_commands();
CommandFamily hash_expire_commands();
CommandFamily hashes_commands();
CommandFamily hyperloglog_commands();
CommandFamily keys_commands();
CommandFamily lcs_commands();
CommandFamily lists_commands();
CommandFamily object_commands();
CommandFamily sets_commands();
CommandFamily sorted_set_algebra_commands();
CommandFamily sorted_set_ranges_commands();
CommandFamily sorted_sets_commands();
CommandFamily sorting_commands();
CommandFamily stream_deletes_commands();
CommandFamily stream_groups_commands();
CommandFamily stream_idempotence_commands();
CommandFamily stream_info_commands();
CommandFamily stream_pending_commands();
CommandFamily stream_reads_commands();
CommandFamily streams_commands();
CommandFamily strings_commands();

}  // namespace cowbell
