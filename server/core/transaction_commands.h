#pragma once

namespace cowbell {

class AccessControl;
class CommandTable;
class Dispatcher;
class Transactions;

void add_transaction_commands(CommandTable& table, Transactions& transactions,
                              AccessControl& access, Dispatcher& dispatcher);

}  // namespace cowbell
