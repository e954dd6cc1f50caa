#pragma once

// INFO's fields on the process, its memory and its keys.

#include <array>
#include <cstddef>
#include <cstdint>

#include "server/core/services.h"

namespace cowbell {

class InfoText;

struct MemoryUse {
  size_t heap;
  size_t tables;  // The part of the heap that indexes the keys.
  size_t normal_clients;
  size_t replicas;
  size_t backlog;
  size_t aof_buffer;

  static MemoryUse of(const Services& services);
  size_t total() const { return heap + normal_clients + replicas + backlog + aof_buffer; }
  size_t dataset() const { return heap - tables; }
  size_t overhead() const { return total() - dataset(); }
};

// 0 if /proc cannot be read.
size_t resident_bytes(const Services& services);

class CoreInfo {
 public:
  explicit CoreInfo(Services& services);

 private:
  struct Totals {
    int64_t at_us = 0;
    uint64_t commands = 0;
    uint64_t input_bytes = 0;
    uint64_t output_bytes = 0;
  };

  Totals totals() const;
  void reset();
  void write_server(InfoText& text) const;
  void write_clients(InfoText& text) const;
  void write_memory(InfoText& text);
  void write_traffic(InfoText& text) const;
  void write_life_cycle(InfoText& text) const;
  void write_keyspace(InfoText& text) const;

  Services& services_;
  // One for each of the latest ticks, from which the instantaneous rates come.
  std::array<Totals, 16> recent_;
  size_t ticks_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace cowbell
