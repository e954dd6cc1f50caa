#pragma once

#include <cstdint>

namespace cowbell {

struct ScriptSettings {
  int64_t busy_reply_threshold = 5000;  // Milliseconds. 0 means never.
  int64_t script_max_memory = int64_t{512} << 20;
};

}  // namespace cowbell
