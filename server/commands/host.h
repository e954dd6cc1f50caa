#pragma once

#include <string_view>

namespace cowbell {

// What commands need of the event loop that runs them.
class Host {
 public:
  virtual ~Host() = default;
  // One turn of the loop that does not wait, from inside a load or a long script. It leaves the
  // running client alone, and tells the service manager that the server is alive.
  virtual void serve_meanwhile() = 0;
  // Tells the service manager the same without serving anyone, during a save in the foreground.
  virtual void keep_alive() = 0;
  // Causes a turn soon. Any thread may call it.
  virtual void wake() = 0;
  // Ends the loop after this turn.
  virtual void stop() = 0;
};

}  // namespace cowbell
