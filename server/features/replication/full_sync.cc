#include "server/features/replication/full_sync.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "common/clock.h"
#include "common/log.h"
#include "common/random.h"
#include "server/config/settings.h"
#include "server/core/host.h"
#include "server/core/status.h"
#include "server/features/persistence/persistence.h"
#include "server/features/replication/snapshot_receiver.h"

namespace cowbell {
namespace {

constexpr size_t kSnapshotPieceBytes = size_t{256} << 10;

bool has_room_for_piece(const Replica* replica) {
  return replica->client->reply.buffer().size() < kSnapshotPieceBytes;
}

// In the working folder. It is gone once it is closed, even after a crash.
Result<Descriptor> open_scratch_file() {
  std::string name = "temp-sync-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (!file) return fail_errno("cannot create a file for the snapshot", errno);
  unlink(name.c_str());
  return file;
}

}  // namespace

FullSync::FullSync(const Clock& clock, Host& host, const ReplicationSettings& settings,
                   const RoleStatus& role, Persistence& persistence, History& history,
                   Replicas& replicas)
    : clock_(clock),
      host_(host),
      settings_(settings),
      role_(role),
      persistence_(persistence),
      history_(history),
      replicas_(replicas) {}

std::vector<Replica*> FullSync::at_stage(Replica::Stage stage) const {
  std::vector<Replica*> found;
  for (Replica* replica : replicas_.all()) {
    if (replica->stage == stage && replica->client->closing == Client::Closing::kNo)
      found.push_back(replica);
  }
  return found;
}

void FullSync::start_if_due() {
  if (route_ != Route::kNone || !persistence_.may_fork()) return;
  const int64_t now_ms = clock_.monotonic_ms();
  std::vector<Replica*> waiting = at_stage(Replica::Stage::kAwaitingFork);
  std::erase_if(waiting, [&](const Replica* replica) { return now_ms < replica->not_before_ms; });
  if (waiting.empty()) return;
  std::erase_if(waiting, [first = waiting.front()](const Replica* replica) {
    return replica->reads_valkey_format != first->reads_valkey_format ||
           replica->content != first->content;
  });

  const bool diskless = settings_.repl_diskless_sync &&
                        std::all_of(waiting.begin(), waiting.end(), [](const Replica* replica) {
                          return replica->takes_marked_snapshot;
                        });
  const int64_t enough = settings_.repl_diskless_sync_max_replicas;
  if (diskless && !waiting.front()->is_recovering_primary &&
      now_ms - waiting.front()->heard_ms < settings_.repl_diskless_sync_delay * 1000 &&
      (enough == 0 || int64_t(waiting.size()) < enough)) {
    return;
  }
  if (const Status started = start(waiting, diskless ? Route::kPipe : Route::kFile); !started) {
    for (Replica* replica : waiting) replicas_.drop(*replica, started.error().message);
  }
}

Status FullSync::start(const std::vector<Replica*>& waiting, Route route) {
  Descriptor readable;
  Descriptor pipe_input;
  std::string mark;
  if (route == Route::kPipe) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot create a pipe", errno);
    readable = Descriptor(ends[0]);
    pipe_input = Descriptor(ends[1]);
    fcntl(readable.get(), F_SETFL, O_NONBLOCK);
    fcntl(readable.get(), F_SETPIPE_SZ, 4 * kSnapshotPieceBytes);
    mark = secure_random_hex(SnapshotReceiver::kMarkLength);
  } else {
    Result<Descriptor> file = open_scratch_file();
    COWBELL_TRY(file);
    readable = std::move(*file);
  }

  // Not every reader of a snapshot learns the stream's database from it.
  if (!role_.is_replica) replicas_.set_database(-1);
  const int output = pipe_input ? pipe_input.get() : readable.get();
  const rdb::AuxFields aux{{"repl-stream-db", std::to_string(std::max(replicas_.database(), 0))},
                           {"repl-id", history_.id()},
                           {"repl-offset", std::to_string(history_.offset())}};
  const auto write_marked = [&](Persistence::Write write) -> Status {
    DescriptorSink sink(output);
    if (!mark.empty()) COWBELL_TRY(sink.write("$EOF:" + mark + "\r\n"));
    COWBELL_TRY(write(sink));
    return sink.write(mark);
  };
  COWBELL_TRY(persistence_.fork_snapshot(aux, waiting.front()->reads_valkey_format,
                                         waiting.front()->content, {&output, 1}, write_marked,
                                         [this](const ChildEnd& end) { child_ended(end); }));

  log::notice("A full sync of {} replica(s) has begun, {}", waiting.size(),
              route == Route::kPipe ? "diskless" : "through a file");
  route_ = route;
  snapshot_ = std::move(readable);
  child_running_ = true;
  pipe_ended_ = false;
  for (Replica* replica : waiting) {
    replica->stage =
        route == Route::kPipe ? Replica::Stage::kReceiving : Replica::Stage::kAwaitingFile;
    replica->heard_ms = clock_.monotonic_ms();
    replicas_.begin_stream(*replica, history_.offset() + 1);
    if (replica->sent_psync)
      replica->client->reply.status(
          fmt::format("FULLRESYNC {} {}", history_.id(), history_.offset()));
    replica->client->wake();
  }
  return {};
}

void FullSync::child_ended(const ChildEnd& end) {
  child_running_ = false;
  if (!end.succeeded()) {
    for (const auto stage : {Replica::Stage::kAwaitingFile, Replica::Stage::kReceiving}) {
      for (Replica* replica : at_stage(stage))
        replicas_.drop(*replica, "its snapshot failed: " + end.reason);
    }
    return finish();
  }
  if (route_ != Route::kFile) return;
  file_size_ = lseek(snapshot_.get(), 0, SEEK_END);
  for (Replica* replica : at_stage(Replica::Stage::kAwaitingFile)) {
    replica->stage = Replica::Stage::kReceiving;
    replica->client->reply.raw(fmt::format("${}\r\n", file_size_));
  }
}

void FullSync::advance() {
  const std::vector<Replica*> receiving = at_stage(Replica::Stage::kReceiving);
  if (receiving.empty() && at_stage(Replica::Stage::kAwaitingFile).empty()) {
    set_relaying(false);
    return child_running_ ? persistence_.slot().cancel(ChildKind::kSync) : finish();
  }
  for (Replica* replica : receiving) {
    if (has_room_for_piece(replica)) replica->heard_ms = clock_.monotonic_ms();
    if (route_ == Route::kFile) {
      if (has_room_for_piece(replica)) send_file(*replica);
    } else if (pipe_ended_ && !child_running_) {
      replicas_.snapshot_sent(*replica, true);
    }
    if (!replica->client->reply.buffer().empty()) replica->client->link->turn_when_drained();
  }
  if (route_ == Route::kPipe) {
    set_relaying(!pipe_ended_ &&
                 std::all_of(receiving.begin(), receiving.end(), has_room_for_piece));
  }
}

void FullSync::set_relaying(bool relaying) {
  if (std::exchange(relaying_, relaying) == relaying) return;
  relaying ? host_.watch(snapshot_.get(), [this] { relay_pipe(); })
           : host_.unwatch(snapshot_.get());
}

void FullSync::relay_pipe() {
  const std::vector<Replica*> receiving = at_stage(Replica::Stage::kReceiving);
  if (receiving.empty()) return;
  char* piece = receiving.front()->client->reply.buffer().reserve(kSnapshotPieceBytes);
  const ssize_t size = read(snapshot_.get(), piece, kSnapshotPieceBytes);
  pipe_ended_ = size == 0;
  if (size <= 0) return;
  for (Replica* replica : receiving) {
    Buffer& output = replica->client->reply.buffer();
    replica == receiving.front() ? output.commit(size) : output.append({piece, size_t(size)});
    replica->client->wake();
    replicas_.stats().output_bytes += size;
  }
}

void FullSync::send_file(Replica& replica) {
  Buffer& output = replica.client->reply.buffer();
  const ssize_t size = pread(snapshot_.get(), output.reserve(kSnapshotPieceBytes),
                             kSnapshotPieceBytes, static_cast<off_t>(replica.file_bytes_sent));
  if (size <= 0) return replicas_.drop(replica, "its snapshot cannot be read back");
  output.commit(size);
  replica.client->wake();
  replicas_.stats().output_bytes += size;
  replica.file_bytes_sent += size;
  if (replica.file_bytes_sent == file_size_) replicas_.snapshot_sent(replica, false);
}

void FullSync::finish() {
  set_relaying(false);
  // Freeing a file's blocks may take long.
  persistence_.file_worker().post(
      [held = std::make_shared<Descriptor>(std::move(snapshot_))] { *held = Descriptor(); });
  route_ = Route::kNone;
}

}  // namespace cowbell
