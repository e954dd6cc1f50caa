#include "server/core/shutdown.h"

#include <utility>

#include "common/log.h"
#include "server/core/blocking.h"
#include "server/core/clients.h"
#include "server/core/host.h"
#include "server/core/status.h"

namespace cowbell {
namespace {

void reply_not_stopped(Client& client) {
  client.reply.error("ERR Errors trying to SHUTDOWN. Check logs.");
}

}  // namespace

Shutdown::Shutdown(Host& host, const LoadStatus& load_status, const ScriptStatus& script_status,
                   Clients& clients, Blocking& blocking)
    : host_(host),
      load_status_(load_status),
      script_status_(script_status),
      clients_(clients),
      blocking_(blocking) {}

void Shutdown::tick() {
  if (delayed_ && delay_->delay_is_over()) finish(true);
}

void Shutdown::begin(const ShutdownRequest& request, Client* client) {
  const bool may_wait = !request.now && !load_status_.loading &&
                        script_status_.busy_error.empty() && delay_ != nullptr;
  if (!may_wait || !(delayed_ || delay_->begin_delay())) {
    if (!stop(request) && client != nullptr) reply_not_stopped(*client);
    return;
  }
  delayed_ = request;
  if (client == nullptr) return;
  waiting_clients_.push_back(client->id);
  blocking_.wait(*client, 0, reply_not_stopped);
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
    if (Client* client = clients_.find(id)) blocking_.interrupt(*client);
  }
}

Status Shutdown::stop(const ShutdownRequest& request) {
  if (stopped_) return {};
  host_.announce_stopping(true);
  for (const auto& step : steps_) {
    Status done = step(request);
    if (done) continue;
    log::warning("{}: {}", request.force ? "Stopping despite an error" : "Not stopping",
                 done.error().message);
    if (request.force) continue;
    failure_ = done.error().message;
    host_.announce_stopping(false);
    return done;
  }
  stopped_ = true;
  host_.stop();
  return {};
}

}  // namespace cowbell
