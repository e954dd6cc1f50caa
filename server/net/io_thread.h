#pragma once

// The loop of one I/O thread: it polls, reads, parses and writes for the connections that it was
// given, with their TLS. It decides nothing about a client, and closes only when it is told to.

#include <deque>
#include <memory>
#include <vector>

#include "server/net/batch_pacer.h"
#include "server/net/mailbox.h"
#include "server/net/poller.h"

namespace cowbell {

class IoThread {
 public:
  explicit IoThread(Mailbox& mailbox);
  ~IoThread();

  // False if there were not enough descriptors.
  bool is_usable() const;
  // Until the mailbox is closed.
  void run();

 private:
  struct Channel;
  struct Event {
    int descriptor;
    uint32_t events;
  };

  Channel* find(int descriptor) const;
  bool batch_is_full() const;
  void reset_batch();
  IoReport& report(const Channel& channel, IoReport::Kind kind);

  void serve_ready();
  void serve(Channel& channel, uint32_t events);
  void receive(Channel& channel);
  void parse(IoReport& input);

  void carry_out(OutputBatch& batch);
  void adopt(std::unique_ptr<Connection> connection, uint64_t client_id);
  void send(Channel& channel, std::string_view bytes, bool wants_progress);
  void fail(Channel& channel);
  void settle(Channel& channel);

  Mailbox& mailbox_;
  BatchPacer pacer_;
  Poller poller_;
  Poller bell_only_;  // For while there is no room to read into.
  std::vector<std::unique_ptr<Channel>> by_descriptor_;
  // What the last poll found is served in order before the next, so that no client is passed over.
  std::deque<Event> ready_;
  std::unique_ptr<InputBatch> batch_ = std::make_unique<InputBatch>();
};

}  // namespace cowbell
