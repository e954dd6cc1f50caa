#pragma once

// A whole server but for its sockets.

#include <cstdint>
#include <memory>
#include <string>

#include "common/result.h"
#include "server/core/services.h"
#include "server/features/persistence/storage.h"

namespace cowbell {

// What a server takes from the world, and a test replaces.
struct Environment {
  const Clock& clock;
  Host& host;
  Worker& lazy_free_worker;
  Worker& huge_page_worker;
  Storage storage;
  uint64_t seed;
  uint64_t hash_secret;
  std::string kernel_root;  // The folder that holds /proc and /sys: "" on a real host.
};

class Engine {
 public:
  Engine(Config& config, Settings& settings, const Environment& environment);
  ~Engine();

  // Reads the files that the settings name, the stored data last.
  Status start();
  Services& services() const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace cowbell
