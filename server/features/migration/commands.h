#pragma once

namespace cowbell {

class CommandTable;
class MigrationLinks;

void add_migrate_commands(CommandTable& table, MigrationLinks& links);

}  // namespace cowbell
