#pragma once

// A turn of an event loop that took ProbeOptions::stall_ns or longer, as the kernel saw it.

#include <cstdint>
#include <string>
#include <vector>

namespace cowbell::agent {

struct TurnAccount {
  // These five add up to the turn.
  uint64_t running_ns = 0;
  uint64_t cpu_wait_ns = 0;
  uint64_t blocked_ns = 0;
  uint64_t stopped_ns = 0;
  uint64_t stolen_ns = 0;  // By the hypervisor.

  uint64_t throttled_ns = 0;  // The part of cpu_wait_ns that began with the cgroup throttled.
  uint64_t fork_ns = 0;
  uint64_t cow_fault_ns = 0;  // Less the reclaim, compaction and CPU wait inside the faults.
  uint64_t reclaim_ns = 0;
  uint64_t compaction_ns = 0;
  uint64_t sync_ns = 0;
  uint32_t user_ticks = 0;
  uint32_t kernel_ticks = 0;
  uint32_t reads = 0;
  uint32_t major_faults = 0;

  // Who kept the CPU from the thread for longest. 0 if nobody did, or the agent cannot see who.
  int rival_pid = 0;
  std::string rival_name;
};

enum class FileType : uint8_t { kNone, kFile, kPipe, kSocket, kDevice };

struct UserFrame {
  std::string name;
  // The sum of the recent clock readings among its variables; 0 if it has none. The function that
  // times a command holds that command's start, so this tells one command from the next.
  uint64_t clock_mark = 0;
  bool in_c_library = false;
};

struct StackSample {
  uint64_t weight_ns = 0;  // How much of the time running, or blocked, it stands for.
  bool blocked = false;
  bool in_kernel = false;
  int call = -1;  // The system call's number; negative outside one.
  FileType file_type = FileType::kNone;
  int descriptor = -1;
  std::string file_name;
  // The outermost frame first.
  std::vector<std::string> kernel_frames;
  std::vector<UserFrame> user_frames;
  // The start of a cowbell_stack_sample, until StackNamer has made user_frames of it.
  std::string user_copy;
};

struct StallEvent {
  uint64_t duration_ns = 0;
  bool on_command_thread = true;
  // An I/O thread with no loop of its own, which was kept off the CPU. It may have had no job,
  // unless it was in a call.
  bool on_worker = false;
  bool in_call = false;
  std::string thread_name;
  TurnAccount account;
  std::vector<StackSample> samples;
};

// Leaves at most `most` samples running and `most` blocked, spread evenly over the weight.
void thin_samples(std::vector<StackSample>& samples, size_t most);

}  // namespace cowbell::agent
