#pragma once

namespace cowbell {

class AccessControl;
class Blocking;
class ClientReport;
class Clients;
class CommandTable;
class Pauses;

void add_client_commands(CommandTable& table, const Clients& clients, const ClientReport& report,
                         const AccessControl& access, Pauses& pauses, Blocking& blocking);

}  // namespace cowbell
