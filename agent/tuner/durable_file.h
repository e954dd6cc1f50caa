#pragma once

#include <string>
#include <string_view>

#include "common/result.h"

namespace cowbell::agent {

// Replaces `folder`/`name` whole or not at all, and returns once that is on disk. Anyone who may
// enter the folder may read the file. It belongs to the folder's owner, even if root writes it.
Status replace_file(const std::string& folder, const std::string& name, std::string_view content);

// Makes a folder that anyone may read, unless it exists.
Status make_folder(const std::string& folder);

// Gives an open file to the owner of `folder`, if this process is root.
Status give_to_owner_of(const std::string& folder, int descriptor);

}  // namespace cowbell::agent
