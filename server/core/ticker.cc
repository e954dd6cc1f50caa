#include "server/core/ticker.h"

#include <algorithm>

namespace cowbell {

bool Ticker::advance(int64_t now_us, size_t clients) {
  constexpr int64_t kClientsPerHz = 200;
  constexpr int64_t kHighestHz = 500;
  if (now_us < next_us_) return false;
  hz_ = std::max<int64_t>(settings_.hz, 1);
  while (settings_.dynamic_hz && int64_t(clients) / hz_ > kClientsPerHz) hz_ *= 2;
  hz_ = std::min(hz_, kHighestHz);
  next_us_ = now_us + 1'000'000 / hz_;
  return !paused_;
}

}  // namespace cowbell
