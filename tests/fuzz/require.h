#pragma once

#include <cstdio>
#include <cstdlib>

namespace cowbell {

// A broken promise is a finding, like a crash.
inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "not so: %s\n", promise);
  std::abort();
}

}  // namespace cowbell
