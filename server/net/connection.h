#pragma once

// One client's socket: reads and runs its requests, and sends its replies once the AOF has what
// they acknowledge.

#include <memory>

#include "server/core/client.h"
#include "server/formats/resp/request_reader.h"
#include "server/net/poller.h"
#include "server/net/transport.h"

namespace cowbell {

class Clients;
class Connections;
class Dispatcher;
class Keyspace;
class Shutdown;
struct OutputLimit;
struct ServerStats;
struct Settings;
struct WriteLog;

// What connections use of the server.
struct ConnectionParts {
  const Settings& settings;
  const Keyspace& keyspace;  // For the time.
  const WriteLog& write_log;
  const Shutdown& shutdown;
  ServerStats& stats;
  Clients& clients;
  Dispatcher& dispatcher;
};

class Connection final : public ClientLink, public Poller::Handler {
 public:
  enum class AfterFlush {
    kIdle,
    kHeld,      // Output waits for the AOF.
    kRunnable,  // Requests wait for resume().
    kClose,
  };

  // With a peer, input goes to it instead of being read as requests.
  Connection(Connections& owner, std::unique_ptr<Transport> transport, LinkFacts facts,
             LinkPeer* peer);
  ~Connection() override;

  Client& client() { return client_; }
  const LinkFacts& facts() const override { return facts_; }
  const Buffer& input() const override { return input_; }
  void wake() override;
  void turn_when_drained() override { turn_when_drained_ = true; }
  void on_ready(uint32_t events) override;

  // Runs the requests that arrived while the client was waiting.
  void resume();
  AfterFlush flush();
  // About once a second: idle and soft limits, and giving back buffers.
  void inspect(int64_t now_ms);
  // What it has of Clients::buffer_bytes().
  size_t counted_bytes() const { return counted_bytes_; }
  void drop();

 private:
  friend class Connections;

  bool can_run() const {
    return client_.waiting == Client::Waiting::kNo && client_.closing == Client::Closing::kNo &&
           !client_.reply.overflowed();
  }
  void receive();
  void serve(std::vector<std::string_view>& words);
  bool serve_batch(std::vector<std::string_view>& words);
  void refuse_protocol();
  bool is_web_request(std::string_view first_word);
  const OutputLimit& output_limit() const;
  void check_limits();
  void drop_for_output();
  void recount();
  void release_output();
  void send();
  void update_interest();

  Connections& owner_;
  const ConnectionParts& parts_;
  std::unique_ptr<Transport> transport_;
  LinkPeer* peer_;
  Client client_;
  Buffer input_;
  RequestReader reader_;

  // The first `released_` bytes of output may be sent, and the first `marked_` once the AOF reaches
  // `mark_position_`. The mark stays put until then, or a steady writer would never be answered.
  size_t released_ = 0;
  size_t marked_ = 0;
  uint64_t mark_position_ = 0;

  size_t counted_bytes_ = 0;
  int64_t over_soft_limit_since_ms_ = 0;
  uint32_t interest_;
  bool listed_ = false;   // In the owner's list of those to flush.
  bool running_ = false;  // One of its commands is on the stack.
  bool unfinished_ = false;
  bool input_ended_ = false;
  bool read_needs_writable_ = false;
  bool write_needs_writable_ = false;
  bool turn_when_drained_ = false;
  LinkFacts facts_;
};

}  // namespace cowbell
