#pragma once

// Each connection sends a batch and waits for all its replies. With a rate, a batch holds what is
// due, so the load catches up after a stall as independent clients would.

#include <cstdint>
#include <ctime>
#include <string>
#include <vector>

#include "common/descriptor.h"
#include "tests/bench/generator/options.h"
#include "tests/bench/generator/replies.h"
#include "tests/bench/generator/requests.h"

namespace cowbell::load {

// Throws std::runtime_error if the server fails.
class Driver {
 public:
  explicit Driver(const Options& options);
  void run();

 private:
  struct Link {
    Descriptor socket;
    ReplyScanner scanner;
    std::string unsent;
    // A batch is the answers to earlier misses, followed by new requests.
    size_t refills_awaited = 0;
    std::vector<uint64_t> keys;
    size_t answered = 0;
    std::vector<uint64_t> missed_keys;
    int64_t sent_unix_ns = 0;
  };
  struct Lap {
    int64_t began_ns = 0;
    int64_t own_cpu_ns = 0;
    int64_t server_cpu_ns = 0;
    uint64_t requests = 0;
    uint64_t misses = 0;
    int64_t longest_wait_ns = 0;
  };

  void connect(Link& link);
  void watch(int operation, int descriptor, Link* link, uint32_t events);
  uint64_t requests_due() const;
  bool send_batch(Link& link);
  void send_rest(Link& link);
  void receive(Link& link);
  void obey_input();
  void begin_lap();
  void report_lap();

  const Options& options_;
  Requests requests_;
  Descriptor epoll_;
  std::vector<Link> links_;
  std::vector<Link*> idle_;
  std::string output_;
  std::vector<char> input_;
  clockid_t server_clock_ = 0;
  int64_t began_ns_ = 0;
  uint64_t sent_ = 0;
  bool stopping_ = false;
  Lap lap_;
};

}  // namespace cowbell::load
