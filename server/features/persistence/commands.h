#pragma once

namespace cowbell {

class CommandTable;
class Persistence;
class Restore;

void add_persistence_commands(CommandTable& table, Persistence& persistence, Restore& restore);

}  // namespace cowbell
