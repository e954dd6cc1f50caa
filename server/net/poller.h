#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "common/descriptor.h"

namespace cowbell {

// Level-triggered epoll. A handler may add and remove descriptors and may poll again from inside,
// so a handler must bear being called when nothing is ready.
class Poller {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void on_ready(uint32_t events) = 0;
  };

  Poller();

  bool is_open() const { return bool(epoll_); }
  void add(int descriptor, uint32_t events, Handler& handler);
  void add_readable(int descriptor, std::function<void()> on_readable);
  void change(int descriptor, uint32_t events);
  void remove(int descriptor);
  void poll(int timeout_ms);

 private:
  struct Entry {
    Handler* handler = nullptr;
    std::unique_ptr<Handler> owned;
  };

  Descriptor epoll_;
  std::vector<Entry> by_descriptor_;
};

}  // namespace cowbell
