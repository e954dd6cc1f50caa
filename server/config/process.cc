#include "server/config/process.h"

#include <syslog.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace cowbell {
namespace {

bool is_supervised(Supervision supervision) {
  return supervision == Supervision::kAuto ? std::getenv("NOTIFY_SOCKET") != nullptr
                                           : supervision != Supervision::kNo;
}

}  // namespace

Status enter_directory(ProcessSettings& settings) {
  if (chdir(settings.dir.c_str()) != 0) return fail(std::strerror(errno));
  std::error_code error;
  const std::filesystem::path here = std::filesystem::current_path(error);
  if (error) return fail(error.message());
  settings.dir = here;
  return {};
}

Status start_process(ProcessSettings& settings) {
  if (const Status entered = enter_directory(settings); !entered) {
    return fail("cannot enter dir " + settings.dir + ": " + entered.error().message);
  }
  log::set_level(settings.loglevel);
  COWBELL_TRY(log::set_file(settings.logfile));
  if (settings.syslog_enabled) {
    const int local = settings.syslog_facility - 1;
    log::copy_to_syslog(settings.syslog_ident, local < 0 ? LOG_USER : LOG_LOCAL0 + (local << 3));
  }
  if (settings.daemonize && !is_supervised(settings.supervised)) {
    log::flush();
    if (daemon(/*nochdir=*/1, /*noclose=*/0) != 0)
      return fail_errno("cannot become a daemon", errno);
    if (settings.pidfile.empty()) settings.pidfile = "/var/run/redis.pid";
  }
  // Stock files name a folder that only root may write, so this does not stop the server.
  if (!settings.pidfile.empty() && !(std::ofstream(settings.pidfile) << getpid() << std::endl)) {
    log::warning("Cannot write the pid file {}: {}", settings.pidfile, std::strerror(errno));
  }
  return {};
}

void finish_process(const ProcessSettings& settings) {
  if (!settings.pidfile.empty()) unlink(settings.pidfile.c_str());
}

}  // namespace cowbell
