#pragma once

namespace cowbell {

class Clients;
class CommandTable;
class PubSub;
class Tracking;

void add_pubsub_commands(CommandTable& table, PubSub& pubsub);
void add_tracking_commands(CommandTable& table, Tracking& tracking, const Clients& clients);

}  // namespace cowbell
