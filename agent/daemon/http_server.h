#pragma once

// The daemon's side of HTTP. It binds the port, and leaves the network's bytes to a child process
// that holds no capability and none of the daemon's memory (http_process.h).

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "agent/daemon/http_channel.h"
#include "agent/daemon/web_config.h"
#include "common/descriptor.h"

namespace cowbell::agent {

class HttpServer {
 public:
  // Called from several threads at once.
  using Handler = std::function<HttpAnswer(const HttpRequest&)>;

  static Result<std::unique_ptr<HttpServer>> start(const std::string& address,
                                                   const WebConfig& config, Handler handler);
  ~HttpServer() { stop_process(); }

  // The address, with the port that the system chose if it was given as 0.
  const std::string& address() const { return address_; }
  // Holds for new connections.
  void configure(const WebConfig& config);
  // Starts another HTTP process if the last one has died. Clients wait in the backlog meanwhile.
  void revive();

 private:
  Status start_process();
  void stop_process();
  void answer_requests();
  void send(ChannelHeader header, std::string_view first, std::string_view second);

  Handler handler_;
  std::string address_;
  std::string config_;
  Descriptor listener_;
  Descriptor channel_;
  pid_t process_ = 0;
  std::mutex reading_;
  std::mutex writing_;
  std::vector<std::jthread> threads_;
};

}  // namespace cowbell::agent
