#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

#include "common/log.h"
#include "common/version.h"
#include "server/app/placement.h"
#include "server/app/server.h"
#include "server/config/config.h"
#include "server/config/process.h"
#include "server/config/settings.h"
#include "server/store/memory/address_space.h"

namespace {

constexpr const char* kUsage = R"(Usage: cowbell-server [redis.conf] [--directive value...]...
       cowbell-server - (reads the configuration from standard input)
       cowbell-server --version

For example: cowbell-server /etc/cowbell/server.conf --port 7777 --maxmemory 1gb
)";

int refuse_to_start(const cowbell::Error& error) {
  std::fprintf(stderr, "cowbell-server: %s\n", error.message.c_str());
  return EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace cowbell;
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  const std::string_view first = arguments.empty() ? "" : arguments.front();
  if (first == "-v" || first == "--version") {
    std::printf("Cowbell server v=%s, compatible with Redis server v=%s\n", version(),
                kRedisVersion);
    return EXIT_SUCCESS;
  }
  if (first == "-h" || first == "--help") {
    std::fputs(kUsage, stdout);
    return EXIT_SUCCESS;
  }

  Settings settings;
  Config config(settings);
  if (const Status loaded = config.load(arguments); !loaded) return refuse_to_start(loaded.error());
  if (const Status fits = fit_into_address_space(Server::address_bytes_for_threads(settings));
      !fits) {
    return refuse_to_start(fits.error());
  }
  if (const Status started = start_process(settings.process); !started)
    return refuse_to_start(started.error());
  Placement placement(settings.placement, forking_spawner());
  placement.move_to_background_cpus();
  log::notice("Cowbell {} is starting", version());
  if (!config.without_effect().empty()) {
    log::notice("These directives have no effect here: {}",
                fmt::join(config.without_effect(), ", "));
  }

  Server server(config, settings, placement);
  const Status served = server.run();
  finish_process(settings.process);
  if (served) {
    log::notice("Stopped");
  } else {
    if (!settings.process.logfile.empty()) log::warning("Cannot start: {}", served.error().message);
    refuse_to_start(served.error());
  }
  // The kernel frees a large heap far sooner than its destructors would.
  log::flush();
  std::fflush(nullptr);
  std::_Exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
}
