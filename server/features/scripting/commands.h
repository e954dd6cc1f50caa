#pragma once

namespace cowbell {

class Clock;
class CommandTable;
class Scripts;

void add_script_commands(CommandTable& table, Scripts& scripts);
void add_function_commands(CommandTable& table, Scripts& scripts, const Clock& clock);

}  // namespace cowbell
