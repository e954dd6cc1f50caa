#pragma once

// A replica's connection to its primary, in memory. Bytes move only when the test says so.

#include "server/formats/resp/request_reader.h"
#include "tests/unit/support/stored_server.h"

namespace cowbell {

class WireEnd final : public ClientLink {
 public:
  WireEnd(StoredServer& owner, LinkPeer* peer) : server(owner), peer_(peer) {
    client.link = this;
    if (peer != nullptr) client.kind = Client::Kind::kPrimary;
    server.engine().clients().add(client);
  }
  ~WireEnd() override { server.engine().clients().remove(client); }

  // As a connection does, it holds back what must wait for the AOF.
  void send_to(WireEnd& other, size_t most) {
    const WriteLog& log = server.engine().status().write_log;
    if (log.acknowledged < (log.holds_readers ? log.appended : client.log_position)) return;
    const std::string_view bytes = client.reply.buffer().view().substr(0, most);
    other.input_.append(bytes);
    client.reply.buffer().consume(bytes.size());
  }

  void serve() {
    if (peer_ != nullptr) {
      if (can_run()) input_.consume(peer_->on_input(input_.view()));
      return;
    }
    while (can_run()) {
      std::vector<std::string_view> words;
      const size_t size = RequestReader().read(input_.view(), {.max_bulk = 1000}, words).consumed;
      if (size == 0 || (!words.empty() && !server.engine().dispatcher().submit(client, words)))
        return;
      input_.consume(size);
    }
  }

  const LinkFacts& facts() const override { return facts_; }
  const Buffer& input() const override { return input_; }
  void wake() override {}
  void turn_when_drained() override {}

  StoredServer& server;
  Client client;

 private:
  bool can_run() const {
    return !input_.empty() && client.waiting == Client::Waiting::kNo &&
           client.closing == Client::Closing::kNo;
  }

  LinkPeer* peer_;
  LinkFacts facts_{.address = "127.0.0.1:1", .is_local = true};
  Buffer input_;
};

struct Wire {
  Wire(StoredServer& from, LinkPeer& peer, StoredServer& to)
      : replica(from, &peer), primary(to, nullptr) {}

  bool is_closed() const {
    return replica.client.closing != Client::Closing::kNo ||
           primary.client.closing != Client::Closing::kNo;
  }
  void carry(size_t most_bytes) {
    replica.send_to(primary, most_bytes);
    primary.serve();
    primary.send_to(replica, most_bytes);
    replica.serve();
  }

  WireEnd replica;
  WireEnd primary;
};

}  // namespace cowbell
