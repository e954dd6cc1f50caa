#pragma once

namespace cowbell {

class CommandTable;
class Persistence;

void add_persistence_commands(CommandTable& table, Persistence& persistence);

}  // namespace cowbell
