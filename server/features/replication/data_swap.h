#pragma once

#include "server/core/services.h"
#include "server/formats/rdb/loader.h"

namespace cowbell {

// Loads a snapshot beside the data and then puts it in the data's place, so that a bad one loses
// nothing. If memory runs short on the way, the old data is given up early. `on_old_data_gone` is
// called once, at whichever moment that happens.
Result<rdb::Loaded> replace_data(Services& services, ByteSource& snapshot, uint64_t size,
                                 FunctionRef<void()> on_old_data_gone);

}  // namespace cowbell
