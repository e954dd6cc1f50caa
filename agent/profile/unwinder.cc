#include "agent/profile/unwinder.h"

#include <elfutils/libdwfl.h>
#include <sys/user.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <string>

namespace cowbell::agent {
namespace {

constexpr size_t kMostFrames = 128;

constexpr size_t kMostFrameWords = 128;

// By DWARF's numbers.
#ifdef __x86_64__
constexpr unsigned kStackPointer = 7;
constexpr std::array<unsigned, 6> kPreservedRegisters{3, 6, 12, 13, 14, 15};
#else
constexpr unsigned kStackPointer = 31;
constexpr std::array<unsigned, 10> kPreservedRegisters{19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
#endif

// In DWARF's order.
bool set_registers(Dwfl_Thread* thread, const user_regs_struct& from) {
#ifdef __x86_64__
  const std::array<Dwarf_Word, 17> words{from.rax, from.rdx, from.rcx, from.rbx, from.rsi, from.rdi,
                                         from.rbp, from.rsp, from.r8,  from.r9,  from.r10, from.r11,
                                         from.r12, from.r13, from.r14, from.r15, from.rip};
#else
  std::array<Dwarf_Word, 32> words{};
  std::memcpy(words.data(), &from, sizeof(words));
  dwfl_thread_state_register_pc(thread, from.pc);
#endif
  return dwfl_thread_state_registers(thread, 0, words.size(), words.data());
}

}  // namespace

struct Unwinder::Callbacks {
  static int find_elf(Dwfl_Module* /*module*/, void** file, const char* /*name*/,
                      Dwarf_Addr /*base*/, char** /*file_name*/, Elf** /*elf*/) {
    return dup(static_cast<CodeFile*>(*file)->descriptor.get());
  }

  // Unwind tables are in the programs themselves, and libdw's own search may go to the network.
  static int find_no_debuginfo(Dwfl_Module* /*module*/, void** /*self*/, const char* /*name*/,
                               Dwarf_Addr /*base*/, const char* /*file*/, const char* /*link*/,
                               GElf_Word /*crc*/, char** /*found*/) {
    return -1;
  }

  static pid_t next_thread(Dwfl* /*session*/, void* /*self*/, void** /*thread*/) { return 0; }

  static bool get_thread(Dwfl* /*session*/, pid_t /*tid*/, void* self, void** thread) {
    *thread = self;
    return true;
  }

  static bool read_word(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* self) {
    const cowbell_stack_sample& sample = *static_cast<Unwinder*>(self)->sample_;
    const uint64_t offset = address - sample.stack_address;
    if (offset >= sample.stack_size || sample.stack_size - offset < sizeof(*word)) return false;
    std::memcpy(word, &sample.stack[offset], sizeof(*word));
    return true;
  }

  static bool first_registers(Dwfl_Thread* thread, void* self) {
    user_regs_struct registers{};
    static_assert(sizeof(registers) <= sizeof(cowbell_stack_sample::registers));
    std::memcpy(&registers, static_cast<Unwinder*>(self)->sample_->registers, sizeof(registers));
    return set_registers(thread, registers);
  }

  static constexpr Dwfl_Callbacks kFiles{find_elf, find_no_debuginfo};
  static constexpr Dwfl_Thread_Callbacks kThread{next_thread, get_thread, read_word,
                                                 first_registers};
};

Result<std::unique_ptr<Unwinder>> Unwinder::open(int pid, std::vector<CodeFile>& files) {
  auto unwinder = std::make_unique<Unwinder>();
  unwinder->pid_ = pid;
  unwinder->session_.reset(dwfl_begin(&Callbacks::kFiles), dwfl_end);
  Dwfl* session = unwinder->session_.get();

  for (CodeFile& file : files) {
    if (!file.descriptor) continue;
    // libdw reads meaning into some names.
    Dwfl_Module* module = dwfl_report_module(session, "code", file.mapping.start, file.mapping.end);
    if (module == nullptr) continue;
    void** owner = nullptr;
    dwfl_module_info(module, &owner, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    *owner = &file;
    dwfl_module_getelf(module, &file.bias);
  }
  dwfl_report_end(session, nullptr, nullptr);
  if (!dwfl_attach_state(session, nullptr, pid, &Callbacks::kThread, unwinder.get())) {
    return fail("cannot read the program of process " + std::to_string(pid) + ": " +
                dwfl_errmsg(-1));
  }
  return unwinder;
}

std::vector<Unwinder::Frame> Unwinder::unwind(const cowbell_stack_sample& sample) {
  struct Walk {
    Unwinder* unwinder = nullptr;
    std::vector<Frame> frames;
    Dwarf_Word stack_pointer = 0;  // Of the last frame.
  };
  const auto take = [](Dwfl_Frame* state, void* walked) {
    Walk& walk = *static_cast<Walk*>(walked);
    Dwarf_Addr address = 0;
    bool was_running = false;
    if (!dwfl_frame_pc(state, &address, &was_running)) return int{DWARF_CB_ABORT};
    // A frame reaches from its stack pointer to its caller's.
    Dwarf_Word at = walk.stack_pointer;
    Dwarf_Word word = 0;
    dwfl_frame_reg(state, kStackPointer, &walk.stack_pointer);
    for (; !walk.frames.empty() && at < walk.stack_pointer; at += sizeof(word)) {
      std::vector<uint64_t>& variables = walk.frames.back().variables;
      if (variables.size() == kMostFrameWords ||
          !Callbacks::read_word(nullptr, at, &word, walk.unwinder))
        break;
      variables.push_back(word);
    }
    // A return address may lie just past the end of the function that called.
    Frame& frame = walk.frames.emplace_back(Frame{was_running ? address : address - 1});
    for (const unsigned number : kPreservedRegisters) {
      if (dwfl_frame_reg(state, number, &word) == 0) frame.variables.push_back(word);
    }
    return int{walk.frames.size() < kMostFrames ? DWARF_CB_OK : DWARF_CB_ABORT};
  };
  sample_ = &sample;
  Walk walk{this};
  // It reports an error where the copy of the stack ends, and the frames so far are still good.
  dwfl_getthread_frames(session_.get(), pid_, take, &walk);
  return std::move(walk.frames);
}

}  // namespace cowbell::agent
