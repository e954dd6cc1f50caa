#pragma once

// The options of XADD and XTRIM, and the trimming that they ask for.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/commands/support/stream_access.h"

namespace cowbell {

class TrimOptions {
 public:
  // XADD's IDMP and IDMPAUTO. The latter has no `message`.
  struct Origin {
    std::string_view producer;
    std::optional<std::string_view> message;
  };

  TrimOptions(const Call& call, bool adds);
  // Checks the options against each other.
  void settle(const Call& call, bool required);

  // Reports the change. Under KEEPREF the caller then logs it, with logged_words(). Under the other
  // policies it is logged here.
  size_t trim(Call& call, StreamEditor& stream) const;
  bool keeps_references() const {
    return policy_.value_or(ReferencePolicy::kKeep) == ReferencePolicy::kKeep;
  }
  // The words before `end`, in a form that older servers know too. A trim with "~" becomes the
  // exact one that it was, since a replica's blocks may be cut differently.
  std::vector<std::string> logged_words(const Call& call, const StreamView& stream) const;

  size_t end = 2;  // The first word that is not an option.
  bool creates = true;
  std::optional<Origin> origin;

 private:
  void read_threshold(const Call& call);
  void read_origin(const Call& call);
  std::vector<StreamId> entries_to_trim(const StreamView& stream) const;

  std::optional<StreamTrim> trim_;
  std::optional<int64_t> limit_;
  std::optional<ReferencePolicy> policy_;
  size_t threshold_at_ = 0;
};

}  // namespace cowbell
