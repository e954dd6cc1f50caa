#pragma once

// The command thread's end of the AOF: it gathers a turn's changes, hands them to a LogWriter, and
// tells the rest of the server which replies may go.

#include <deque>

#include "server/core/change_feed.h"
#include "server/features/persistence/log_writer.h"
#include "server/features/persistence/storage.h"

namespace cowbell {

class ChangeFeed;
class Clients;
class Clock;
class Host;
class InfoText;
class Keyspace;
struct PersistenceSettings;
struct WriteLog;

class AppendLog final : public ChangeSink {
 public:
  AppendLog(const Clock& clock, Host& host, const PersistenceSettings& settings, Keyspace& keyspace,
            WriteLog& write_log, Clients& clients, ChangeFeed& changes, const Storage& storage)
      : clock_(clock),
        host_(host),
        settings_(settings),
        keyspace_(keyspace),
        write_log_(write_log),
        clients_(clients),
        changes_(changes),
        storage_(storage) {}

  bool is_open() const { return writer_ != nullptr; }
  // Changes from now on go to `file`, or without one, to where switch_file() says.
  void open(std::unique_ptr<File> file = nullptr);
  // What was appended is still written and synced, in the background.
  void close();
  void switch_file(aof::LogWriter::Opener open);
  // Waits until all that can be written is synced.
  void flush();

  // While the listed files do not lead up to the log, no write is acknowledged, whether the log is
  // open or not. That includes the command that is running.
  void withhold_replies();
  void release_replies() { withholding_ = false; }
  bool withholds_replies() const { return withholding_; }
  uint64_t position() const;
  // For WAITAOF: starts a sync of what has been written, whatever appendfsync says.
  void sync_soon();
  // no-appendfsync-on-rewrite.
  void suspend_syncs(bool suspend) { syncs_suspended_ = suspend; }

  // Requires that it is open. As of the latest poll().
  const aof::LogWriter::Report& report() const { return report_; }
  // At the end of each turn.
  void poll();
  void retry_failed_write();

  void append(int first_database, int last_database, std::string_view bytes) override;
  void write_info(InfoText& info) const;

 private:
  // The bytes from `position` on were appended at `ms` or later.
  struct Mark {
    uint64_t position;
    int64_t ms;
  };

  bool syncs_always() const;
  void hand_over();
  void follow_sync_setting();
  void sync_if_overdue();
  void publish();

  const Clock& clock_;
  Host& host_;
  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  WriteLog& write_log_;
  Clients& clients_;
  ChangeFeed& changes_;
  Storage storage_;
  std::shared_ptr<aof::LogWriter> writer_;
  aof::LogWriter::Report report_;
  Buffer pending_;
  int selected_ = -1;
  int64_t stamped_second_ = 0;
  std::deque<Mark> unsynced_;
  bool withholding_ = false;
  bool syncs_suspended_ = false;
  bool syncs_on_timer_ = false;
  bool sync_is_late_ = false;
  uint64_t late_syncs_ = 0;
};

}  // namespace cowbell
