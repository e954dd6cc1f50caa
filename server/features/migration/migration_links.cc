#include "server/features/migration/migration_links.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "common/clock.h"
#include "common/numbers.h"
#include "server/core/info.h"
#include "server/formats/io/file_system.h"

namespace cowbell {
namespace {

constexpr int64_t kMigrationLinkIdleMs = 10'000;
constexpr size_t kMostMigrationLinks = 64;
constexpr size_t kLongestMigrationReply = size_t{64} << 10;

bool migration_socket_ready(const Descriptor& socket, int16_t events, int timeout_ms) {
  pollfd wanted{socket.get(), events, 0};
  return TEMP_FAILURE_RETRY(poll(&wanted, 1, timeout_ms)) > 0;
}

Result<MigrationLink> connect_for_migration(const Route& route, int64_t port, int timeout_ms) {
  for (const SocketAddress& address : route.destinations) {
    Result<Descriptor> started = start_connecting(address.with_port(port), route.sources);
    if (!started) continue;
    Descriptor link = std::move(*started);
    int error = 0;
    socklen_t size = sizeof error;
    if (!migration_socket_ready(link, POLLOUT, timeout_ms) ||
        getsockopt(link.get(), SOL_SOCKET, SO_ERROR, &error, &size) != 0 || error != 0) {
      continue;
    }
    const int yes = 1;
    setsockopt(link.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    return MigrationLink(std::move(link));
  }
  return fail("cannot connect");
}

}  // namespace

Status MigrationLink::send(std::string_view bytes, int timeout_ms) const {
  return DescriptorSink(socket_.get(), timeout_ms).write(bytes);
}

Result<std::string> MigrationLink::read_line(int timeout_ms) {
  size_t end = 0;
  while ((end = received_.find("\r\n")) == std::string::npos) {
    if (received_.size() > kLongestMigrationReply) return fail("the reply is too long");
    if (!migration_socket_ready(socket_, POLLIN, timeout_ms)) return fail("no reply");
    std::array<char, 4096> piece;
    const ssize_t size = read(socket_.get(), piece.data(), piece.size());
    if (size <= 0) return fail("the connection was lost");
    received_.append(piece.data(), size);
  }
  std::string line = received_.substr(0, end);
  received_.erase(0, end + 2);
  return line;
}

bool MigrationLink::is_spoiled() const {
  return !received_.empty() || migration_socket_ready(socket_, POLLIN, 0);
}

MigrationLinks::MigrationLinks(const Clock& clock, Info& info) : clock_(clock) {
  info.add(InfoSection::kStats,
           [this](InfoText& text) { text.field("migrate_cached_sockets", idle_.size()); });
}

void MigrationLinks::tick() {
  std::erase_if(idle_, [this](const auto& idle) {
    return clock_.monotonic_ms() - idle.second.used_ms > kMigrationLinkIdleMs;
  });
}

Result<MigrationLink> MigrationLinks::take(const std::string& host, const std::string& port,
                                           const std::string& source, int timeout_ms) {
  auto idle = idle_.extract({host, port});
  if (idle && !idle.mapped().is_spoiled()) return std::move(idle.mapped());
  const std::optional<int64_t> number = parse_int64(port);
  if (!number || *number < 0 || *number > UINT16_MAX) return fail("not a port");
  const Result<Route> route = resolver_.find(host, source, std::chrono::milliseconds(timeout_ms));
  COWBELL_TRY(route);
  return connect_for_migration(*route, *number, timeout_ms);
}

void MigrationLinks::keep(const std::string& host, const std::string& port, MigrationLink link) {
  link.used_ms = clock_.monotonic_ms();
  if (idle_.size() < kMostMigrationLinks) idle_.emplace(std::pair(host, port), std::move(link));
}

}  // namespace cowbell
