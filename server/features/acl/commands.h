#pragma once

namespace cowbell {

class Acl;
class Clock;
class CommandTable;
struct Hooks;

void add_acl_commands(CommandTable& table, Acl& acl, const Hooks& hooks, const Clock& clock);

}  // namespace cowbell
