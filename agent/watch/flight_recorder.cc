#include "agent/watch/flight_recorder.h"

#include <pthread.h>

#include <algorithm>

#include "agent/model/stall_cause.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

// A sample takes about 0.2 ms to name, so a host that stalls without end pays 2% of a core.
constexpr double kNamedSamplesPerSecond = 100;
constexpr double kMostAllowedSamples = 3000;
// Each may hold half a megabyte of stacks.
constexpr size_t kMostJobsWithStacks = 24;
constexpr std::chrono::seconds kNamerRest(30);
constexpr size_t kMostLoggedObstacles = 8;

}  // namespace

FlightRecorder::FlightRecorder(const Clock& clock, std::string namer_program)
    : clock_(clock),
      namer_(std::move(namer_program)),
      allowance_(kMostAllowedSamples),
      allowed_us_(clock.monotonic_us()),
      thread_([this] { run(); }) {}

FlightRecorder::~FlightRecorder() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void FlightRecorder::explain(StallClues clues, std::shared_ptr<const Process> process, Done done) {
  const std::lock_guard lock(mutex_);
  if (clues.turn && (!process || jobs_.size() >= kMostJobsWithStacks)) {
    process = nullptr;
    unnamed_stalls_ += clues.turn->samples.empty() ? 0 : 1;
    for (StackSample& sample : clues.turn->samples) std::string().swap(sample.user_copy);
  }
  jobs_.push_back({std::move(clues), std::move(process), std::move(done)});
  changed_.notify_all();
}

void FlightRecorder::run() {
  pthread_setname_np(pthread_self(), "stalls");
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!changed_.wait_for(lock, kNamerRest, [&] { return stopping_ || !jobs_.empty(); })) {
      lock.unlock();
      namer_.stop();
      lock.lock();
    }
    if (jobs_.empty()) continue;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    if (job.process && job.clues.turn && !job.clues.turn->samples.empty()) {
      name_stacks(*job.process, job.clues.turn->samples);
    }
    job.done(explain_stall(job.clues));
    lock.lock();
  }
}

void FlightRecorder::name_stacks(const Process& process, std::vector<StackSample>& samples) {
  const int64_t now_us = clock_.monotonic_us();
  const double rested = static_cast<double>(now_us - std::exchange(allowed_us_, now_us)) / 1e6;
  allowance_ = std::min(kMostAllowedSamples, allowance_ + rested * kNamedSamplesPerSecond);
  if (allowance_ < 0) {
    ++unnamed_stalls_;
    return;
  }
  // As the allowance runs low, each stall gets fewer.
  thin_samples(samples, std::max<size_t>(4, static_cast<size_t>(allowance_ / 20)));
  allowance_ -= static_cast<double>(samples.size());
  const Status named = namer_.name(process, samples);
  if (named) return;
  ++unnamed_stalls_;
  if (process.alive() && logged_.size() < kMostLoggedObstacles &&
      logged_.insert(named.error().message).second) {
    log::warning("the stacks of stalls will show only the kernel: {}", named.error().message);
  }
}

}  // namespace cowbell::agent
