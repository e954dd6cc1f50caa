#include "server/features/persistence/first_base_waits.h"

#include <array>

#include "server/config/config.h"
#include "server/core/blocking.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/features/persistence/aof_keeper.h"

namespace cowbell {

void FirstBaseWaits::reply_when_on(Call& call) {
  if (!aof_.is_turning_on()) return call.reply().ok();
  Client& client = call.client();
  if (!call.may_block()) {
    client.log_position = aof_.withhold_replies();
    return call.reply().ok();
  }
  aof_.take_first_base_error();
  waiting_.insert(&client);
  const auto reply = [this](Client& answered) {
    aof_.is_on() ? answered.reply.ok() : answered.reply.error("ERR The AOF has not been written");
  };
  blocking_.wait(client, 0, reply, [this, &client] { waiting_.erase(&client); });
}

void FirstBaseWaits::end_turn() {
  if (waiting_.empty()) return;
  std::string error;
  if (const std::optional<Error> failure = aof_.take_first_base_error()) {
    error = "ERR The AOF cannot be written: " + failure->message;
    // Turning it off would let replies go that wait for it.
    if (!aof_.withholds_replies()) {
      config_.set(std::array<std::string_view, 2>{"appendonly", "no"});
      error += ". appendonly is no again";
    }
  } else if (aof_.is_turning_on()) {
    return;
  }
  while (!waiting_.empty()) blocking_.interrupt(**waiting_.begin(), error);
}

}  // namespace cowbell
