#pragma once

#include "common/result.h"

namespace cowbell::agent {

// Leaves this process, which must have one thread, with the descriptors that it holds and little
// else: no capability, no way to gain one, not root where it may change its user, and no file that
// it can open where the kernel has Landlock, but to read those under `readable_folder`.
Status give_up_privileges(const char* readable_folder = nullptr);

}  // namespace cowbell::agent
