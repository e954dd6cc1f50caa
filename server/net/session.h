#pragma once

// Joins a client to its connection, on the command thread: runs its requests in order, keeps its
// buffers within their limits, and lets its replies go once the AOF has what they acknowledge. The
// connection is here too, or else on an I/O thread.

#include <memory>
#include <optional>

#include "server/core/client.h"
#include "server/formats/resp/request_reader.h"
#include "server/net/connection.h"
#include "server/net/remote_connection.h"

namespace cowbell {

class Clients;
class Dispatcher;
class Keyspace;
class Sessions;
class Shutdown;
struct OutputLimit;
struct ServerStats;
struct Settings;
struct WriteLog;

// What sessions use of the server.
struct SessionParts {
  const Settings& settings;
  const Keyspace& keyspace;  // For the time.
  const WriteLog& write_log;
  const Shutdown& shutdown;
  ServerStats& stats;
  Clients& clients;
  Dispatcher& dispatcher;
};

class Session final : public ClientLink, public Poller::Handler {
 public:
  enum class AfterFlush {
    kIdle,
    kHeld,      // Output waits for the AOF.
    kRunnable,  // Requests wait for resume().
    kClose,
  };

  // With a peer, input goes to it instead of being read as requests.
  Session(Sessions& owner, LinkFacts facts, LinkPeer* peer);
  ~Session() override;

  // One of these, once the client has its id.
  void connect_here(std::unique_ptr<Connection> connection);
  void connect_on(IoThreadHandle& thread, std::unique_ptr<Connection> connection);

  Client& client() { return client_; }
  const LinkFacts& facts() const override { return facts_; }
  const Buffer& input() const override { return input_; }
  UnsentOutput unsent() const override { return remote_ ? remote_->unsent() : UnsentOutput{}; }
  void wake() override;
  void turn_when_drained() override { turn_when_drained_ = true; }

  // From a connection that is here, and from one on an I/O thread.
  void on_ready(uint32_t events) override;
  void on_report(InputBatch& batch, IoReport& report);

  // Runs the requests that arrived while the client was waiting.
  void resume();
  AfterFlush flush();
  // About once a second: idle and soft limits, and giving back buffers.
  void inspect(int64_t now_ms);
  // What it has of Clients::buffer_bytes().
  size_t counted_bytes() const { return counted_bytes_; }
  void drop();

 private:
  friend class Sessions;

  void receive();
  void take_input(InputBatch& batch, const IoReport& report);
  void count_input(size_t bytes);
  void limit_reply();
  void serve(std::vector<std::string_view>& words);

  void release_output();
  void send();
  void count_output(size_t bytes);
  void count_remote_output();

  const OutputLimit& output_limit() const;
  void check_limits();
  void drop_for_output();
  void recount();

  Sessions& owner_;
  const SessionParts& parts_;
  LinkPeer* peer_;
  // Exactly one of these is set.
  std::unique_ptr<Connection> connection_;
  std::optional<RemoteConnection> remote_;
  uint64_t counted_remote_output_ = 0;

  // The first `released_` bytes of output may be sent, and the first `marked_` once the AOF reaches
  // `mark_position_`. The mark stays put until then, or a steady writer would never be answered.
  size_t released_ = 0;
  size_t marked_ = 0;
  uint64_t mark_position_ = 0;

  size_t counted_bytes_ = 0;
  bool listed_ = false;   // In the owner's list of those to flush.
  bool running_ = false;  // One of its commands is on the stack.
  bool unfinished_ = false;
  bool input_ended_ = false;
  bool turn_when_drained_ = false;
  Buffer input_;
  // What an I/O thread brings during the client's own long script, whose words may be in `input_`.
  Buffer late_input_;
  Client client_;
  RequestReader reader_;
  int64_t over_soft_limit_since_ms_ = 0;
  LinkFacts facts_;
};

}  // namespace cowbell
