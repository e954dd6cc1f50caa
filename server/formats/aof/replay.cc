#include "server/formats/aof/replay.h"

#include <fmt/core.h>

#include <cerrno>

namespace cowbell::aof {
namespace {

Result<std::optional<TornTail>> replay_file(Input& input, bool may_be_rdb, const Replayer& replayer,
                                            uint64_t& commands) {
  try {
    if (may_be_rdb && rdb::begins_like_rdb(input.peek(6))) {
      rdb::LoadOptions options = replayer.base_options;
      options.keep_expired = true;
      COWBELL_TRY(rdb::load(input, replayer.keyspace, options).and_then(replayer.base_loaded));
    }
  } catch (const Unreadable& problem) {
    return Failure(Error{problem.reason, problem.code});
  }
  input.finish_checksum();
  replayer.file_begins();
  return read_commands(input, [&](Arguments words) {
    ++commands;
    return replayer.apply(words);
  });
}

}  // namespace

Result<Replayed> replay(FileSystem& files, const std::string& folder,
                        std::span<const std::string> names, const Replayer& replayer) {
  const auto path_of = [&](const std::string& name) { return folder + "/" + name; };
  std::vector<uint64_t> sizes;
  uint64_t total = 0;
  for (const std::string& name : names) {
    const Result<uint64_t> size = files.size_of(path_of(name));
    if (!size && size.error().code == ENOENT) {
      return fail(fmt::format("{} is listed in the manifest, but is missing", path_of(name)));
    }
    COWBELL_TRY(size);
    if (*size == 0 && name.ends_with(".rdb")) return fail(path_of(name) + " is empty");
    total += sizes.emplace_back(*size);
  }

  Replayed replayed;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string path = path_of(names[i]);
    const auto file = files.open(path, FileSystem::Access::kRead);
    COWBELL_TRY(file);
    Input input(**file, sizes[i],
                [&](uint64_t offset) { return replayer.progress(replayed.bytes + offset, total); });
    const auto torn = replay_file(input, i == 0, replayer, replayed.commands);
    if (!torn) {
      return Failure(Error{fmt::format("{}: {}", path, torn.error().message), torn.error().code});
    }
    replayed.bytes += sizes[i];
    if (!*torn) continue;
    // A base was synced before it was listed, so no crash can have torn it.
    if (replayed.bytes != total || names[i].find(".base.") != std::string::npos) {
      return fail(fmt::format("{}: at offset {}: it ends in {}, and is not the end of the log",
                              path, (*torn)->offset, (*torn)->what));
    }
    replayed.torn = {names[i], sizes[i], **torn};
  }
  return replayed;
}

}  // namespace cowbell::aof
