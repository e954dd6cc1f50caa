#pragma once

// Messages that a client did not ask for just now.

#include <string_view>
#include <utility>

#include "server/core/call_stack.h"
#include "server/core/client.h"

namespace cowbell {

// `message` is RESP. If it is an array, a RESP3 client gets it as a push. A client whose own
// command is running gets it afterwards, and never in the middle of a reply.
inline void send_push(const CallStack& calls, Client& client, std::string_view message) {
  if (client.closing != Client::Closing::kNo) return;
  const std::string_view mark =
      message[0] == '*' && client.reply.resp3() ? ">" : message.substr(0, 1);
  if (&client == calls.client) {
    client.held_pushes.append(mark).append(message.substr(1));
    client.needs_conclusion = true;
  } else {
    client.reply.raw(mark);
    client.reply.raw(message.substr(1));
    client.wake();
  }
}

inline void release_pushes(Client& client) {
  client.reply.raw(std::exchange(client.held_pushes, {}));
}

}  // namespace cowbell
