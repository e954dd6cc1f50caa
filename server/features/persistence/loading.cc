#include "server/features/persistence/loading.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/client.h"
#include "server/core/clients.h"
#include "server/core/command_table.h"
#include "server/core/dispatcher.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/core/server_state.h"
#include "server/core/shutdown.h"
#include "server/formats/aof/replay.h"

namespace cowbell {
namespace {

constexpr int64_t kServeWhileLoadingUs = 5'000;
constexpr uint64_t kMostSkipsLogged = 10;

// As opposed to an error in the command itself, which a newer server may have understood.
bool is_about_the_data(std::string_view error) {
  constexpr std::array kStarts{"WRONGTYPE", "NOGROUP",         "BUSYKEY",
                               "BUSYGROUP", "ERR no such key", "ERR index out of range"};
  return std::any_of(kStarts.begin(), kStarts.end(),
                     [&](const char* start) { return error.starts_with(start); });
}

}  // namespace

class Loading::Scope {
 public:
  Scope(Loading& loading, bool replaying)
      : services_(loading.services_), was_loading_(std::exchange(services_.state.loading, true)) {
    services_.dispatcher.read_time();
    services_.keyspace.set_replaying(replaying);
    loading.started_unix_ms_ = services_.clock.unix_ms();
    loading.served_us_ = services_.clock.monotonic_us();
    loading.done_bytes_ = loading.total_bytes_ = 0;
  }
  ~Scope() {
    services_.keyspace.set_replaying(false);
    services_.state.loading = was_loading_;
    services_.clients.resume_postponed();
  }

 private:
  Services& services_;
  bool was_loading_;
};

Loading::Loading(Services& services, FileSystem& files, const Snapshots& snapshots)
    : services_(services), files_(files), snapshots_(snapshots) {
  add_info();
}

Status Loading::progress(uint64_t done, uint64_t total) {
  done_bytes_ = done;
  total_bytes_ = total;
  if (services_.clock.monotonic_us() - served_us_ >= kServeWhileLoadingUs) {
    services_.host.serve_meanwhile();
    served_us_ = services_.clock.monotonic_us();
  }
  return services_.shutdown.stopped() ? fail("the server is stopping") : Status();
}

void Loading::delay() {
  const int64_t key_delay = services_.settings.persistence.key_load_delay;
  if (key_delay == 0) return;
  delay_for_key(key_delay, ++delayed_);
  if (const Status go_on = progress(done_bytes_, total_bytes_); !go_on) {
    throw Unreadable{go_on.error().message, ECANCELED};
  }
}

rdb::LoadOptions Loading::with_settings(rdb::LoadOptions options) {
  options.verify_checksum = services_.settings.persistence.rdbchecksum;
  if (services_.settings.persistence.key_load_delay != 0) options.after_key = [this] { delay(); };
  return options;
}

Result<rdb::Loaded> Loading::load_rdb(ByteSource& source, std::optional<uint64_t> size,
                                      rdb::LoadOptions options) {
  const Scope scope(*this, false);
  Input input(source, size, [&](uint64_t offset) { return progress(offset, size.value_or(0)); });
  Result<rdb::Loaded> loaded =
      rdb::load(input, services_.keyspace, with_settings(std::move(options)));
  COWBELL_TRY(loaded);
  COWBELL_TRY(snapshots_.install_libraries(loaded->libraries));
  last_keys_ = loaded->keys;
  last_due_keys_ = loaded->due_keys;
  log::notice(
      "Loaded {} keys from an RDB of version {} in {:.3f} s; left out {} expired and {} empty",
      loaded->keys, loaded->version, (services_.clock.unix_ms() - started_unix_ms_) / 1000.0,
      loaded->due_keys, loaded->empty_keys);
  return loaded;
}

Result<rdb::Loaded> Loading::load_rdb_file(const std::string& path,
                                           const rdb::LoadOptions& options) {
  const auto file = files_.open(path, FileSystem::Access::kRead);
  COWBELL_TRY(file);
  const Result<uint64_t> size = (*file)->size();
  COWBELL_TRY(size);
  return load_rdb(**file, *size, options).map_error([&](const Error& error) {
    return Error{fmt::format("cannot load {}: {}", path, error.message), error.code};
  });
}

Status Loading::apply(Client& client, Arguments words) {
  const KnownCommand* command = services_.commands.find_despite_renaming(words);
  const auto name = [&] { return quote(words[0].substr(0, 64)); };
  if (command == nullptr || command->run == nullptr) return fail("unknown command " + name());
  if (!command->takes(words.size())) return fail(name() + " has the wrong number of arguments");
  const bool is_script = command->name.starts_with("eval");
  const bool belongs = command->has(kWrite | kMayReplicate) || command->name == "select" ||
                       command->name == "ping" || command->name == "script|load";
  if (!belongs && !is_script) return fail(name() + " does not belong in a log");

  services_.dispatcher.execute_alone(client, *command, words);
  const std::string_view reply = client.reply.buffer().view();
  // Before 7.0, Redis logged whole scripts, even one that went on to fail.
  if (reply.starts_with('-') && !is_script) {
    const std::string_view error = reply.substr(1, reply.find('\r') - 1);
    if (!is_about_the_data(error)) return fail(fmt::format("{} failed: {}", name(), error));
    if (++skipped_commands_ <= kMostSkipsLogged)
      log::warning("Skipped {} in the AOF: {}", name(), error);
  }
  client.reply.buffer().clear();
  delay();
  return {};
}

Result<uint64_t> Loading::load_aof(aof::Folder& folder) {
  const Scope scope(*this, true);
  Client client;
  client.kind = Client::Kind::kLog;
  const aof::Replayer replayer{
      .keyspace = services_.keyspace,
      .base_options = with_settings({}),
      .base_loaded =
          [this](const rdb::Loaded& base) {
            last_keys_ = base.keys;
            return snapshots_.install_libraries(base.libraries);
          },
      .file_begins = [&] { client.database = 0; },
      .apply = [&](Arguments words) { return apply(client, words); },
      .progress = [this](uint64_t done, uint64_t total) { return progress(done, total); },
  };
  const auto replayed = aof::replay(files_, folder.path(), folder.live_names(), replayer);
  COWBELL_TRY(replayed);
  if (const uint64_t skipped = std::exchange(skipped_commands_, 0)) {
    log::warning("Skipped {} command(s) that need data which the AOF does not hold", skipped);
  }
  log::notice("Loaded {} keys from the AOF in {:.3f} s", services_.keyspace.size(),
              (services_.clock.unix_ms() - started_unix_ms_) / 1000.0);
  if (!replayed->torn) return replayed->bytes;

  const aof::Replayed::Torn& torn = *replayed->torn;
  const uint64_t dropped = torn.size - torn.tail.offset;
  const std::string description = fmt::format(
      "{} ends in {} at offset {}", folder.path_of(torn.name), torn.tail.what, torn.tail.offset);
  if (!services_.settings.persistence.aof_load_truncated) {
    return fail(description + "; `aof-load-truncated yes` would set that aside and start");
  }
  const Result<std::string> side = folder.set_tail_aside(torn.name, torn.tail.offset);
  COWBELL_TRY(side);
  log::warning("{}. Dropped those {} bytes, and kept them in {}", description, dropped, *side);
  return replayed->bytes - dropped;
}

void Loading::add_info() {
  services_.info.add(InfoSection::kPersistence, [this](InfoText& info) {
    info.field("loading", services_.state.loading ? 1 : 0);
    info.field("async_loading", 0);
    info.field("rdb_last_load_keys_expired", last_due_keys_);
    info.field("rdb_last_load_keys_loaded", last_keys_);
    if (!services_.state.loading) return;
    const double share = total_bytes_ == 0 ? 0 : 1.0 * done_bytes_ / total_bytes_;
    const double seconds = (services_.clock.unix_ms() - started_unix_ms_) / 1000.0;
    info.field("loading_start_time", started_unix_ms_ / 1000);
    info.field("loading_total_bytes", total_bytes_);
    info.field("loading_loaded_bytes", done_bytes_);
    info.field("loading_loaded_perc", 100 * share, 2);
    info.field("loading_eta_seconds", share == 0 ? 1 : int64_t(seconds / share - seconds));
  });
}

}  // namespace cowbell
