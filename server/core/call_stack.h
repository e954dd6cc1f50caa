#pragma once

namespace cowbell {

struct Client;
struct KnownCommand;

// Which command is running. Written by Dispatcher.
struct CallStack {
  // Whether the command is inside a transaction or a script.
  bool nested() const { return depth > 1; }

  Client* client = nullptr;               // The connected client on whose behalf it runs, if any.
  const KnownCommand* command = nullptr;  // The innermost, for the report of a crash.
  int depth = 0;
};

}  // namespace cowbell
