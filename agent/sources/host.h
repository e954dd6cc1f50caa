#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "common/kernel.h"

namespace cowbell::agent {

// /sys/kernel/mm/transparent_hugepage. All is absent on a kernel without THP.
struct ThpSettings {
  std::optional<std::string> mode;
  // The mode that holds for 2 MB pages, whose own setting may override the general one.
  std::optional<std::string> huge_page_mode;
  // By page size in bytes, with "inherit" resolved. Linux has these from 6.8 on.
  std::map<int64_t, std::string> size_modes;
  std::optional<std::string> defrag;
  std::optional<int64_t> max_ptes_shared;
};

struct Host {
  static Host read(const std::string& root);

  std::string kernel_release;
  KernelVersion kernel;
  bool can_collapse = false;
  ThpSettings thp;
  std::optional<int64_t> overcommit_memory;
  std::optional<int64_t> total_bytes;
  std::optional<int64_t> available_bytes;
};

// One reading for all the targets, a few seconds old at most: it takes some thirty files.
class RecentHost {
 public:
  std::shared_ptr<const Host> get(const std::string& root, int64_t now_us);

 private:
  std::mutex mutex_;
  std::shared_ptr<const Host> host_;
  int64_t due_us_ = 0;
};

std::optional<int64_t> read_available_memory(const std::string& root);

}  // namespace cowbell::agent
