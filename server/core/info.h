#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <vector>

#include "common/text.h"

namespace cowbell {

class InfoText {
 public:
  // Line breaks in a value become spaces.
  void field(std::string_view name, std::string_view value);
  void field(std::string_view name, std::integral auto value) {
    field(name, std::to_string(value));
  }
  void field(std::string_view name, double value, int decimals);
  // NAME and NAME_human.
  void bytes(std::string_view name, uint64_t value);

 private:
  friend class Info;

  std::string text_;
};

// In the order that INFO prints them.
enum class InfoSection {
  kServer,
  kClients,
  kMemory,
  kPersistence,
  kStats,
  kReplication,
  kCpu,
  kModules,
  kCommandStats,
  kErrorStats,
  kLatencyStats,
  kCluster,
  kKeyspace,
};

// Each part of the server adds its own fields, to as many sections as it likes.
class Info {
 public:
  void add(InfoSection section, std::function<void(InfoText&)> write);
  // `names` are INFO's arguments.
  std::string text(Arguments names) const;

 private:
  struct Writer {
    InfoSection section;
    std::function<void(InfoText&)> write;
  };

  std::vector<Writer> writers_;
};

}  // namespace cowbell
