#include "agent/sources/kernel/turn_samples.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "agent/sources/kernel/decode.h"

namespace cowbell::agent {
namespace {

constexpr size_t kMostSampleBytes = 3 << 20;
constexpr size_t kSamplesPerTurn = 48;
constexpr size_t kMostKernelNames = 8192;

// Where the tick interrupted the kernel, on x86-64 and on arm64.
bool is_interrupt_entry(std::string_view name) {
  return name.starts_with("asm_sysvec_") || name == "el1h_64_irq";
}

bool is_probe_frame(std::string_view name) {
  return name.find("bpf_") != std::string_view::npos || name.starts_with("__traceiter_") ||
         name.starts_with("0x");
}

size_t bytes_of(const std::vector<StackSample>& samples) {
  size_t bytes = 0;
  for (const StackSample& sample : samples) bytes += sample.user_copy.size() + sizeof(sample);
  return bytes;
}

}  // namespace

Result<std::unique_ptr<TurnSamples>> TurnSamples::open(const BpfObject& scheduler,
                                                       const cowbell_globals& globals) {
  auto samples = std::make_unique<TurnSamples>();
  samples->globals_ = &globals;
  samples->naming_program_ = scheduler.program("scheduler_name_address");
  const auto keep = [](void* self, void* sample, size_t) {
    static_cast<TurnSamples*>(self)->keep(*static_cast<cowbell_turn_sample*>(sample));
    return 0;
  };
  ring_buffer* ring = ring_buffer__new(scheduler.map("turn_samples"), keep, samples.get(), nullptr);
  if (ring == nullptr) return fail_errno("cannot map the buffer of stacks", errno);
  samples->ring_.reset(ring, ring_buffer__free);
  return samples;
}

int TurnSamples::descriptor() const { return ring_buffer__epoll_fd(ring_.get()); }

void TurnSamples::drain() { ring_buffer__consume(ring_.get()); }

const std::string& TurnSamples::name_of(uint64_t address) {
  if (names_.size() == kMostKernelNames) names_.clear();
  const auto [entry, added] = names_.try_emplace(address);
  if (!added) return entry->second;
  bpf_test_run_opts run{.sz = sizeof(run), .ctx_in = &address, .ctx_size_in = sizeof(address)};
  if (bpf_prog_test_run_opts(naming_program_, &run) != 0) return entry->second = "0x";
  // Without a module's name, or the compiler's ".isra.0".
  return entry->second.assign(globals_->symbol, std::strcspn(globals_->symbol, " ."));
}

std::vector<std::string> TurnSamples::kernel_frames(const cowbell_turn_sample& raw) {
  std::vector<std::string> frames;
  for (size_t i = std::min<size_t>(raw.kernel_frames, COWBELL_KERNEL_FRAMES); i-- > 0;) {
    // A return address may lie just past the end of the function that called.
    const std::string& name = name_of(raw.kernel_stack[i] - 1);
    if (is_interrupt_entry(name)) break;
    if (!is_probe_frame(name)) frames.push_back(name);
  }
  return frames;
}

void TurnSamples::keep(const cowbell_turn_sample& raw) {
  Turn& turn = turns_[{raw.thread, raw.turn}];
  turn.added = ++samples_seen_;
  turn.samples.push_back(decode_sample(raw));
  turn.samples.back().kernel_frames = kernel_frames(raw);
  if (turn.samples.size() > 2 * kSamplesPerTurn) thin_samples(turn.samples, kSamplesPerTurn);
  bytes_ -= turn.bytes;
  bytes_ += turn.bytes = bytes_of(turn.samples);
  while (bytes_ > kMostSampleBytes && turns_.size() > 1) {
    const auto oldest =
        std::ranges::min_element(turns_, {}, [](const auto& entry) { return entry.second.added; });
    bytes_ -= oldest->second.bytes;
    turns_.erase(oldest);
  }
}

std::vector<StackSample> TurnSamples::take(uint32_t thread, uint64_t turn) {
  auto taken = turns_.extract({thread, turn});
  if (!taken) return {};
  bytes_ -= taken.mapped().bytes;
  thin_samples(taken.mapped().samples, kSamplesPerTurn);
  return std::move(taken.mapped().samples);
}

}  // namespace cowbell::agent
