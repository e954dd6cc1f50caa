#include "agent/tuner/host_knobs.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "agent/sources/split.h"
#include "agent/tuner/durable_file.h"
#include "common/descriptor.h"
#include "common/kernel.h"

namespace cowbell::agent {
namespace {

constexpr std::string_view kSysctlFolder = "/proc/sys/";

struct Assignment {
  Assignment(const Knob& knob, const std::string& value) : path(knob.path), text(value) {
    if (!knob.is_dirty_limit()) return;
    // Writing either file makes the kernel clear the other.
    path += value.ends_with('%') ? "ratio" : "bytes";
    if (value.ends_with('%')) text.pop_back();
  }

  std::string sysctl_name() const {
    std::string name = path.substr(kSysctlFolder.size());
    std::replace(name.begin(), name.end(), '/', '.');
    return name;
  }

  std::string path;
  std::string text;
};

// The last file in order of name wins, and /etc/sysctl.conf is read as 99-sysctl.conf.
struct BootFile {
  BootFile(const std::string& root, const Knob& knob)
      : is_sysctl(knob.path.starts_with(kSysctlFolder)),
        folder(root + (is_sysctl ? "/etc/sysctl.d" : "/etc/tmpfiles.d")),
        name(fmt::format("{}-{}.conf", is_sysctl ? "zz-cowbell" : "cowbell-tune", knob.name)) {}

  bool is_sysctl;
  std::string folder;
  std::string name;
};

Result<std::string> read_chosen(const std::string& path) {
  return read_file(path).map([](std::string_view text) {
    if (const size_t open = text.find('['); open != std::string_view::npos) {
      text = text.substr(open + 1, text.find(']') - open - 1);
    }
    return std::string(trimmed(text));
  });
}

}  // namespace

Result<std::string> read_host_knob(const std::string& root, const Knob& knob) {
  const std::string path = root + std::string(knob.path);
  if (!knob.is_dirty_limit()) return read_chosen(path);
  if (Result<std::string> bytes = read_chosen(path + "bytes"); !bytes || *bytes != "0") {
    return bytes;
  }
  return read_chosen(path + "ratio").map([](const std::string& ratio) { return ratio + "%"; });
}

Status write_host_knob(const std::string& root, const Knob& knob, const std::string& value) {
  const Assignment assignment(knob, value);
  const std::string line = assignment.text + "\n";
  const Descriptor file(open((root + assignment.path).c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  if (!file || write(file.get(), line.data(), line.size()) < 0) {
    return fail_errno("cannot write " + assignment.path, errno);
  }
  return {};
}

Status may_write_host_knob(const std::string& root, const Knob& knob) {
  const std::string path = Assignment(knob, "").path;
  if (Descriptor(open((root + path).c_str(), O_WRONLY | O_CLOEXEC))) return {};
  return fail_errno("cannot write " + path, errno);
}

std::string host_command(const Knob& knob, const std::string& value) {
  const Assignment assignment(knob, value);
  return knob.path.starts_with(kSysctlFolder)
             ? fmt::format("sysctl -w {}={}", assignment.sysctl_name(), assignment.text)
             : fmt::format("echo {} > {}", assignment.text, assignment.path);
}

Status persist_host_knob(const std::string& root, const Knob& knob, const std::string& value) {
  const Assignment assignment(knob, value);
  const BootFile file(root, knob);
  const std::string line = file.is_sysctl
                               ? fmt::format("{} = {}", assignment.sysctl_name(), assignment.text)
                               : fmt::format("w {} - - - - {}", assignment.path, assignment.text);
  COWBELL_TRY(make_folder(file.folder));
  return replace_file(
      file.folder, file.name,
      "# Written by `cowbell tune apply --persist`; `cowbell tune undo` removes it.\n" + line +
          "\n");
}

Status unpersist_host_knob(const std::string& root, const Knob& knob) {
  const BootFile file(root, knob);
  const std::string path = file.folder + "/" + file.name;
  if (unlink(path.c_str()) != 0 && errno != ENOENT) {
    return fail_errno("cannot remove " + path, errno);
  }
  return {};
}

std::string read_boot_id(const std::string& root) {
  return read_chosen(root + "/proc/sys/kernel/random/boot_id").value_or("");
}

}  // namespace cowbell::agent
