// The agent counts copies, and wants nothing more of them.

#include "probes/common/write_faults.h"

static __always_inline void on_copy(const struct cowbell_counters* target) {}
