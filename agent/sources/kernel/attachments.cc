#include "agent/sources/kernel/attachments.h"

#include <string>
#include <utility>

#include "agent/sources/kernel/clock.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

#ifdef __x86_64__
constexpr bool kIsX86 = true;
#else
constexpr bool kIsX86 = false;
#endif

// The room in a map: the kernel allocates all of it at once.
struct MapRoom {
  const char* name;
  uint32_t shared;
  uint32_t per_target;
};
constexpr std::array<MapRoom, 4> kMapRooms{
    {{"counters", 0, 1}, {"processes", 12, 4}, {"threads", 512, 8}, {"syncs", 64, 2}}};

bool tier_allows(ProbeTier tier, Mechanism mechanism) {
  switch (tier) {
    case ProbeTier::kFunction:
      return mechanism == Mechanism::kFentry || mechanism == Mechanism::kKprobe;
    case ProbeTier::kKprobe: return mechanism == Mechanism::kKprobe;
    case ProbeTier::kTracepoint:
      return mechanism != Mechanism::kFentry && mechanism != Mechanism::kKprobe;
    default: return true;
  }
}

}  // namespace

Attachments::Attachments(const ProbeOptions& options)
    : options_(options), core_prefix_(recipes_for(Probe::kProcesses).front().programs.prefix) {
  route_libbpf_messages();
  const Result<KernelSupport> kernel =
      options.tier == ProbeTier::kOff ? fail("the probes are switched off") : KernelSupport::read();
  if (!kernel) {
    abandon(kernel.error().message);
    return;
  }
  for (size_t probe = 0; probe < kProbeNames.size(); ++probe) {
    ProbeStatus status = attach(Probe(probe), *kernel);
    if (!has(Probe::kProcesses)) {
      abandon(status.obstacle);
      return;
    }
    statuses_.push_back(std::move(status));
  }
}

void Attachments::abandon(const std::string& obstacle) {
  occasional_.clear();
  groups_.clear();
  mechanisms_ = {};
  statuses_.clear();
  for (std::string_view name : kProbeNames) {
    statuses_.push_back({std::string(name), "none", false, obstacle});
  }
}

const BpfObject* Attachments::programs_of(Probe probe, Mechanism mechanism) const {
  if (mechanisms_[size_t(probe)] != mechanism) return nullptr;
  for (const Recipe& recipe : recipes_for(probe)) {
    if (recipe.mechanism == mechanism) return &groups_.at(recipe.programs.prefix).value();
  }
  return nullptr;
}

void Attachments::arm(Occasion occasion) {
  bool whole = true;
  for (const auto& [its_occasion, programs] : occasional_) {
    if (its_occasion != occasion) continue;
    if (const Status attached = programs->attach(); !attached) {
      programs->detach();
      log::warning("a probe for this save is missing: {}", attached.error().message);
      whole = false;
    }
    armed_ns_[occasion] = whole ? kernel_now_ns() : UINT64_MAX;
  }
}

bool Attachments::armed_after(Occasion occasion, uint64_t moment_ns) const {
  const auto armed = armed_ns_.find(occasion);
  return armed != armed_ns_.end() && armed->second > moment_ns;
}

void Attachments::disarm(Occasion occasion) {
  for (const auto& [its_occasion, programs] : occasional_) {
    if (its_occasion == occasion) programs->detach();
  }
}

ProbeStatus Attachments::attach(Probe probe, const KernelSupport& kernel) {
  ProbeStatus status{std::string(name_of(probe)), "none"};
  const std::vector<Recipe> recipes = recipes_for(probe);
  for (const Recipe& recipe : recipes) {
    // A probe that has one mechanism has it on every tier.
    if (recipes.size() > 1 && !tier_allows(options_.tier, recipe.mechanism)) continue;
    const Status followed = follow(recipe, kernel);
    if (followed) {
      mechanisms_[size_t(probe)] = recipe.mechanism;
      status.mechanism = name_of(recipe.mechanism);
      status.attached = true;
      break;
    }
    const std::string& obstacle = followed.error().message;
    if (status.obstacle.find(obstacle) != std::string::npos) continue;
    status.obstacle += (status.obstacle.empty() ? "" : "; ") + obstacle;
  }
  return status;
}

Status Attachments::follow(const Recipe& recipe, const KernelSupport& kernel) {
  if (recipe.x86_only && !kIsX86) return fail("the page fault tracepoints are x86's");
  if (recipe.needs) {
    const std::optional<Mechanism> found = mechanisms_[size_t(*recipe.needs)];
    const std::string needed(name_of(*recipe.needs));
    if (!found) return fail("the " + needed + " probe is off");
    if (recipe.needs_mechanism && found != recipe.needs_mechanism) {
      return fail("the " + needed + " probe uses " + std::string(name_of(*found)));
    }
  }
  auto group = groups_.find(recipe.programs.prefix);
  if (group == groups_.end()) {
    group = groups_.emplace(recipe.programs.prefix, load(recipe.programs, kernel)).first;
    if (group->second && recipe.programs.occasion != Occasion::kAlways) {
      // It was attached only to learn that it can be.
      group->second->detach();
      occasional_.emplace_back(recipe.programs.occasion, &*group->second);
    }
  }
  COWBELL_TRY(group->second);
  return {};
}

Result<BpfObject> Attachments::load(const ProgramGroup& group, const KernelSupport& kernel) const {
  Result<BpfObject> object = BpfObject::open(group, kernel);
  COWBELL_TRY(object);
  if (group.prefix == core_prefix_) {
    for (const MapRoom& room : kMapRooms) {
      object->resize_map(room.name, room.shared + room.per_target * options_.max_targets);
    }
  } else {
    COWBELL_TRY(object->share_maps_of(core()));
  }
  COWBELL_TRY(object->load());
  COWBELL_TRY(object->attach());
  return object;
}

}  // namespace cowbell::agent
