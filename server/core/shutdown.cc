#include "server/core/shutdown.h"

#include <utility>

#include "common/log.h"
#include "server/core/blocking.h"
#include "server/core/clients.h"
#include "server/core/hooks.h"
#include "server/core/host.h"
#include "server/core/server_state.h"

namespace cowbell {
namespace {

void reply_not_stopped(Client& client) {
  client.reply.error("ERR Errors trying to SHUTDOWN. Check logs.");
}

}  // namespace

Shutdown::Shutdown(Services& services) : services_(services) {
  services.hooks.tick.add([this] {
    if (delayed_ && delay_->delay_is_over()) finish(true);
  });
}

void Shutdown::begin(const ShutdownRequest& request, Client* client) {
  const ServerState& state = services_.state;
  const bool may_wait =
      !request.now && !state.loading && state.busy_error.empty() && delay_ != nullptr;
  if (!may_wait || !(delayed_ || delay_->begin_delay())) {
    if (!stop(request) && client != nullptr) reply_not_stopped(*client);
    return;
  }
  delayed_ = request;
  if (client == nullptr) return;
  waiting_clients_.push_back(client->id);
  services_.blocking.wait(*client, 0, reply_not_stopped);
}

bool Shutdown::abort() {
  if (!delayed_) return false;
  log::notice("The shutdown is called off");
  finish(false);
  return true;
}

void Shutdown::finish(bool stops) {
  const ShutdownRequest request = *std::exchange(delayed_, std::nullopt);
  if (stops && stop(request)) return;
  delay_->end_delay();
  for (const uint64_t id : std::exchange(waiting_clients_, {})) {
    if (Client* client = services_.clients.find(id)) services_.blocking.interrupt(*client);
  }
}

Status Shutdown::stop(const ShutdownRequest& request) {
  if (stopped_) return {};
  services_.host.announce_stopping(true);
  for (const auto& step : steps_) {
    Status done = step(request);
    if (done) continue;
    log::warning("{}: {}", request.force ? "Stopping despite an error" : "Not stopping",
                 done.error().message);
    if (request.force) continue;
    services_.host.announce_stopping(false);
    return done;
  }
  stopped_ = true;
  services_.host.stop();
  return {};
}

}  // namespace cowbell
