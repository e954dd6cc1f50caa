#pragma once

// The heap is one range of addresses, reserved at the start. That costs nothing, except under
// `ulimit -v`, where the heap must leave a share to buffers, stacks and Lua.

#include <cstddef>

#include "common/result.h"

namespace cowbell {

// For the start of the process. Under a limit, it keeps threads from reserving addresses that they
// will not use. It fails if the limit is too low to run in. `set_aside` is what the configuration
// needs beyond a plain server.
Status fit_into_address_space(size_t set_aside);

// Several times the machine's RAM, or most of what the limit leaves.
size_t default_heap_capacity(size_t set_aside = 0);

}  // namespace cowbell
