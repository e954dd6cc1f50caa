#include "agent/tuner/tuner.h"

#include <algorithm>

#include "agent/tuner/controller.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

Result<std::vector<Endpoint>> endpoints_of(const Targets& targets, const std::string& name) {
  for (const auto& target : targets) {
    if (target->state()->name == name) return std::vector{target->endpoint()};
  }
  return fail(name + " is not among the targets");
}

}  // namespace

class Tuner::Loop {
 public:
  Loop(const TunerOptions& options, const std::function<Targets()>& targets, const Clock& clock)
      : values_(options.root,
                [targets](const std::string& name) { return endpoints_of(targets(), name); }),
        controller_(options, targets, values_, clock),
        report_(std::make_shared<TuningReport>(TuningReport{.mode = options.mode})) {
    if (options.mode == TuneMode::kOff) return;
    const int64_t period_us = std::min<int64_t>(1'000'000, 1000 * options.window_ms / 8);
    thread_ = std::jthread([this, period_us](const std::stop_token& stop) {
      do {
        auto report = std::make_shared<TuningReport>(controller_.tick());
        const std::lock_guard lock(mutex_);
        report_ = std::move(report);
      } while (rest_for(stop, period_us));
      if (const Status stopped = controller_.stop(); !stopped) {
        log::warning("tuner: a value on trial is still in force: {}", stopped.error().message);
      }
    });
  }

  std::shared_ptr<const TuningReport> report() const {
    const std::lock_guard lock(mutex_);
    return report_;
  }

 private:
  LiveKnobValues values_;
  Controller controller_;
  mutable std::mutex mutex_;
  std::shared_ptr<const TuningReport> report_;
  std::jthread thread_;
};

Tuner::Tuner(const TunerOptions& options, const std::function<Targets()>& targets,
             const Clock& clock)
    : loop_(std::make_unique<Loop>(options, targets, clock)) {}

Tuner::~Tuner() = default;

std::string Tuner::json() const { return loop_->report()->to_json_text(); }

void Tuner::collect(MetricSink& sink) const { loop_->report()->collect(sink); }

}  // namespace cowbell::agent
