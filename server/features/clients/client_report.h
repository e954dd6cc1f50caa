#pragma once

#include <string>

namespace cowbell {

class Keyspace;
class PubSub;
class Tracking;
class Transactions;
struct Client;

// Describes clients, for CLIENT LIST and the ACL log.
class ClientReport {
 public:
  ClientReport(const Keyspace& keyspace, const Transactions& transactions, const PubSub& pubsub,
               Tracking& tracking)
      : keyspace_(keyspace), transactions_(transactions), pubsub_(pubsub), tracking_(tracking) {}

  // Its line of CLIENT LIST, without the line break.
  std::string describe(const Client& client) const;
  // The letters of its `flags` field.
  std::string flags_of(const Client& client) const;

 private:
  const Keyspace& keyspace_;
  const Transactions& transactions_;
  const PubSub& pubsub_;
  Tracking& tracking_;
};

// Refuses a name that would break such a line.
std::string_view to_client_name(std::string_view word, std::string_view what = "Client names");

}  // namespace cowbell
