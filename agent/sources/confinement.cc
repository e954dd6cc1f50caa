#include "agent/sources/confinement.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <tuple>

#include "common/descriptor.h"

namespace cowbell::agent {

Status give_up_privileges(const char* readable_folder) {
  // Root without CAP_SETUID, as in a container, stays root, but with no capability.
  constexpr uid_t kNobody = 65534;
  if (geteuid() == 0 && setgroups(0, nullptr) == 0 && setgid(kNobody) == 0) {
    std::ignore = setuid(kNobody);
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_capset, &header, none.data()) != 0) {
    return fail_errno("cannot give up capabilities", errno);
  }
  // A rule set that covers every kind of access, and so forbids all that it does not grant.
  const landlock_ruleset_attr covered{.handled_access_fs = 2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1};
  const Descriptor rules(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &covered, sizeof(covered), 0)));
  if (rules && readable_folder != nullptr) {
    const Descriptor folder(open(readable_folder, O_PATH | O_CLOEXEC));
    const landlock_path_beneath_attr reading{LANDLOCK_ACCESS_FS_READ_FILE, folder.get()};
    if (folder)
      syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &reading, 0);
  }
  if (rules) syscall(SYS_landlock_restrict_self, rules.get(), 0);
  return {};
}

}  // namespace cowbell::agent
