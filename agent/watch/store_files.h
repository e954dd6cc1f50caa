#pragma once

// The files under STATE_DIR that belong to one target each.

#include <string>
#include <string_view>

#include "common/result.h"

namespace cowbell::agent {

// Readable, and distinct by its FNV-1a hash where the readable part is not.
std::string file_name_for(std::string_view target);
// Not synced, which would compete with the server's own syncs. The file must exist.
Status append_to_store_file(const std::string& path, std::string_view text);
// A crash leaves the old text or the new.
Status replace_store_file(const std::string& path, std::string_view text);

}  // namespace cowbell::agent
