#pragma once

// Where the memory is, for INFO's Memory section and for MEMORY.

#include <cstddef>
#include <string>

namespace cowbell {

class Clients;
class Evictor;
class HugePages;
class Info;
class InfoText;
class Keyspace;
struct Hooks;
struct StreamStatus;
struct WriteLog;

struct MemoryUse {
  size_t heap;
  size_t tables;  // The part of the heap that indexes the keys.
  size_t eviction_policy;
  size_t normal_clients;
  size_t replicas;
  size_t backlog;
  size_t aof_buffer;

  size_t total() const {
    return heap + eviction_policy + normal_clients + replicas + backlog + aof_buffer;
  }
  size_t dataset() const { return heap - tables; }
  size_t overhead() const { return total() - dataset(); }
};

class MemoryInfo {
 public:
  MemoryInfo(const std::string& kernel_root, Keyspace& keyspace, HugePages& huge_pages,
             const Evictor& evictor, const StreamStatus& stream_status, const WriteLog& write_log,
             const Clients& clients, Hooks& hooks, Info& info);

  MemoryUse measure() const;
  // 0 if /proc cannot be read.
  size_t resident_bytes() const;
  // Notes the peak.
  void tick();

 private:
  void write(InfoText& text);

  const std::string& kernel_root_;
  Keyspace& keyspace_;
  HugePages& huge_pages_;
  const Evictor& evictor_;
  const StreamStatus& stream_status_;
  const WriteLog& write_log_;
  const Clients& clients_;
  size_t peak_bytes_ = 0;
};

}  // namespace cowbell
