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
#include "server/core/shutdown.h"
#include "server/core/status.h"
#include "server/formats/aof/replay.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr int64_t kServeWhileLoadingUs = 5'000;
constexpr uint64_t kMostSkipsLogged = 10;

}  // namespace

bool is_about_the_data(std::string_view error) {
  constexpr std::array kStarts{"WRONGTYPE", "NOGROUP",         "BUSYKEY",
                               "BUSYGROUP", "ERR no such key", "ERR index out of range"};
  return std::any_of(kStarts.begin(), kStarts.end(),
                     [&](const char* start) { return error.starts_with(start); });
}

class Loading::Scope {
 public:
  Scope(Loading& loading, bool replaying)
      : owner_(loading), was_loading_(std::exchange(owner_.load_status_.loading, true)) {
    owner_.dispatcher_.read_time();
    owner_.keyspace_.set_replaying(replaying);
    owner_.started_unix_ms_ = owner_.clock_.unix_ms();
    owner_.served_us_ = owner_.clock_.monotonic_us();
    owner_.done_bytes_ = owner_.total_bytes_ = 0;
  }
  ~Scope() {
    owner_.keyspace_.set_replaying(false);
    owner_.load_status_.loading = was_loading_;
    owner_.clients_.resume_postponed();
  }

 private:
  Loading& owner_;
  bool was_loading_;
};

Loading::Loading(const Clock& clock, Host& host, const PersistenceSettings& settings,
                 Keyspace& keyspace, LoadStatus& load_status, const CommandTable& commands,
                 Clients& clients, const Shutdown& shutdown, Dispatcher& dispatcher, Info& info,
                 FileSystem& files, const Snapshots& snapshots)
    : clock_(clock),
      host_(host),
      settings_(settings),
      keyspace_(keyspace),
      load_status_(load_status),
      commands_(commands),
      clients_(clients),
      shutdown_(shutdown),
      dispatcher_(dispatcher),
      files_(files),
      snapshots_(snapshots) {
  add_info(info);
}

Status Loading::progress(uint64_t done, uint64_t total) {
  done_bytes_ = done;
  total_bytes_ = total;
  if (clock_.monotonic_us() - served_us_ >= kServeWhileLoadingUs) {
    host_.serve_meanwhile();
    served_us_ = clock_.monotonic_us();
  }
  return shutdown_.stopped() ? fail("the server is stopping") : Status();
}

void Loading::delay() {
  const int64_t key_delay = settings_.key_load_delay;
  if (key_delay == 0) return;
  delay_for_key(key_delay, ++delayed_);
  if (const Status go_on = progress(done_bytes_, total_bytes_); !go_on) {
    throw Unreadable{go_on.error().message, ECANCELED};
  }
}

rdb::LoadOptions Loading::with_settings(rdb::LoadOptions options) {
  options.verify_checksum = settings_.rdbchecksum;
  if (settings_.key_load_delay != 0) options.after_key = [this] { delay(); };
  return options;
}

Result<rdb::Loaded> Loading::load_rdb(ByteSource& source, std::optional<uint64_t> size,
                                      rdb::LoadOptions options) {
  const Scope scope(*this, false);
  Input input(source, size, [&](uint64_t offset) { return progress(offset, size.value_or(0)); });
  Result<rdb::Loaded> loaded = rdb::load(input, keyspace_, with_settings(std::move(options)));
  COWBELL_TRY(loaded);
  COWBELL_TRY(snapshots_.install_libraries(loaded->libraries));
  last_keys_ = loaded->keys;
  last_expired_keys_ = loaded->expired_keys;
  log::notice(
      "Loaded {} keys from an RDB of version {} in {:.3f} s; left out {} expired and {} empty",
      loaded->keys, loaded->version, (clock_.unix_ms() - started_unix_ms_) / 1000.0,
      loaded->expired_keys, loaded->empty_keys);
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
  const KnownCommand* command = commands_.find_despite_renaming(words);
  const auto name = [&] { return quote(words[0].substr(0, 64)); };
  if (command == nullptr || command->run == nullptr) return fail("unknown command " + name());
  if (!command->takes(words.size())) return fail(name() + " has the wrong number of arguments");
  const bool is_script = command->name.starts_with("eval");
  const bool belongs = command->has(kWrite | kMayReplicate) || command->name == "select" ||
                       command->name == "ping" || command->name == "script|load";
  if (!belongs && !is_script) return fail(name() + " does not belong in a log");

  dispatcher_.execute_alone(client, *command, words);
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
      .keyspace = keyspace_,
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
  log::notice("Loaded {} keys from the AOF in {:.3f} s", keyspace_.size(),
              (clock_.unix_ms() - started_unix_ms_) / 1000.0);
  if (!replayed->torn) return replayed->bytes;

  const aof::Replayed::Torn& torn = *replayed->torn;
  const uint64_t dropped = torn.size - torn.tail.offset;
  const std::string description = fmt::format(
      "{} ends in {} at offset {}", folder.path_of(torn.name), torn.tail.what, torn.tail.offset);
  if (!settings_.aof_load_truncated) {
    return fail(description + "; `aof-load-truncated yes` would set that aside and start");
  }
  const Result<std::string> side = folder.set_tail_aside(torn.name, torn.tail.offset);
  COWBELL_TRY(side);
  log::warning("{}. Dropped those {} bytes, and {} them in {}", description, dropped,
               folder.has_unstored_tail() ? "once the disk has room will keep" : "kept", *side);
  return replayed->bytes - dropped;
}

void Loading::add_info(Info& info) {
  info.add(InfoSection::kPersistence, [this](InfoText& text) {
    text.field("loading", load_status_.loading ? 1 : 0);
    text.field("async_loading", 0);
    text.field("rdb_last_load_keys_expired", last_expired_keys_);
    text.field("rdb_last_load_keys_loaded", last_keys_);
    if (!load_status_.loading) return;
    const double share = total_bytes_ == 0 ? 0 : 1.0 * done_bytes_ / total_bytes_;
    const double seconds = (clock_.unix_ms() - started_unix_ms_) / 1000.0;
    text.field("loading_start_time", started_unix_ms_ / 1000);
    text.field("loading_total_bytes", total_bytes_);
    text.field("loading_loaded_bytes", done_bytes_);
    text.field("loading_loaded_perc", 100 * share, 2);
    text.field("loading_eta_seconds", share == 0 ? 1 : int64_t(seconds / share - seconds));
  });
}

}  // namespace cowbell
