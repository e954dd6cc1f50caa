#include "agent/sources/kernel/call_sites.h"

#include <elf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "agent/sources/kernel/mapped_files.h"
#include "probes/shared.h"

namespace cowbell::agent {
namespace {

constexpr uint64_t kMostElfBytesRead = 64 << 20;
constexpr size_t kMostSites = 128;

struct Call {
  uint32_t number;
  const char* function;  // What to probe where the library shares one instruction between calls.
};
constexpr std::array kProbedCalls{
#ifdef SYS_fork
    Call{SYS_fork, nullptr},
#endif
    Call{SYS_clone, nullptr}, Call{SYS_fsync, "fsync"}, Call{SYS_fdatasync, "fdatasync"},
    Call{SYS_sync_file_range, "sync_file_range"}};

// The two instructions that load a call's number and make it. A stripped program still has them.
std::string instructions_for(uint32_t number) {
  const auto bytes = [](uint32_t word) {
    return std::string(reinterpret_cast<const char*>(&word), sizeof(word));
  };
#ifdef __x86_64__
  return "\xb8" + bytes(number) + "\x0f\x05";  // mov $number, %eax; syscall
#else
  return bytes(0xd2800008 | number << 5) + bytes(0xd4000001);  // mov x8, #number; svc #0
#endif
}

void add_site(CallSites::List& list, uint64_t offset, uint64_t cookie) {
  list.offsets.push_back(offset);
  list.cookies.push_back(cookie);
}

// The daemon has privileges and the server chose this file, so no library parses it here, and every
// part of it is read through one bounded function.
class ElfParts {
 public:
  explicit ElfParts(int file) : file_(file) {}

  // Empty if the file is too short, or too much of it has been read.
  template <typename Item>
  std::vector<Item> read(uint64_t offset, uint64_t bytes) {
    if (bytes > allowance_) return {};
    allowance_ -= bytes;
    std::vector<Item> items(bytes / sizeof(Item));
    const size_t size = items.size() * sizeof(Item);
    if (pread(file_, items.data(), size, static_cast<off_t>(offset)) != ssize_t(size)) return {};
    return items;
  }

  template <typename Item>
  std::vector<Item> read(const Elf64_Shdr& section) {
    return read<Item>(section.sh_offset, section.sh_size);
  }

 private:
  int file_;
  uint64_t allowance_ = kMostElfBytesRead;
};

void add_instructions(std::string_view code, uint64_t offset, CallSites::List& sites) {
  for (const Call& call : kProbedCalls) {
    const std::string wanted = instructions_for(call.number);
    for (size_t at = code.find(wanted); at < code.size() && sites.offsets.size() <= kMostSites;
         at = code.find(wanted, at + 1)) {
      add_site(sites, offset + at, call.number);
      add_site(sites, offset + at + wanted.size(), call.number | COWBELL_SITE_AFTER);
    }
  }
}

bool has_site_for(const Call& call, const CallSites& sites) {
  return std::ranges::any_of(sites.instructions.cookies,
                             [&](uint64_t cookie) { return uint32_t(cookie) == call.number; });
}

// For the calls that have no site yet.
void add_functions(const std::vector<Elf64_Sym>& symbols, std::string_view names,
                   const std::vector<Elf64_Shdr>& sections, CallSites& sites) {
  for (const Call& call : kProbedCalls) {
    if (call.function == nullptr || has_site_for(call, sites)) continue;
    const std::string_view wanted(call.function, std::strlen(call.function) + 1);
    const auto found = std::ranges::find_if(symbols, [&](const Elf64_Sym& symbol) {
      return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
             symbol.st_shndx < sections.size() && symbol.st_name < names.size() &&
             names.substr(symbol.st_name).starts_with(wanted);
    });
    if (found == symbols.end()) continue;
    const Elf64_Shdr& home = sections[found->st_shndx];
    const uint64_t offset = found->st_value - home.sh_addr + home.sh_offset;
    add_site(sites.instructions, offset, call.number | COWBELL_SITE_FUNCTION);
    add_site(sites.returns, offset, call.number | COWBELL_SITE_AFTER);
  }
}

}  // namespace

bool is_c_library(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with("libc.so") || name.starts_with("libc-") || name.starts_with("ld-musl");
}

Result<Descriptor> open_c_library(int pid) {
  const Result<std::vector<MappedFile>> files = mapped_code(pid);
  COWBELL_TRY(files);
  for (const MappedFile& file : *files) {
    if (is_c_library(file.path)) return open_mapped_file(pid, file);
  }
  return open_program(pid);
}

Result<CallSites> find_call_sites(int file) {
  ElfParts elf(file);
  const auto header = elf.read<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr));
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      header[0].e_ident[EI_CLASS] != ELFCLASS64) {
    return fail("its C library is not a 64-bit ELF file");
  }
  const auto sections =
      elf.read<Elf64_Shdr>(header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  CallSites sites;
  for (const Elf64_Shdr& section : sections) {
    if ((section.sh_flags & SHF_EXECINSTR) == 0 || section.sh_type == SHT_NOBITS) continue;
    const auto code = elf.read<char>(section);
    add_instructions({code.data(), code.size()}, section.sh_offset, sites.instructions);
  }
  for (const Elf64_Shdr& section : sections) {
    const bool has_symbols = section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM;
    if (!has_symbols || section.sh_link >= sections.size()) continue;
    const auto names = elf.read<char>(sections[section.sh_link]);
    add_functions(elf.read<Elf64_Sym>(section), {names.data(), names.size()}, sections, sites);
  }
  if (sites.instructions.offsets.size() > kMostSites) return fail("it has too many call sites");
  return sites;
}

}  // namespace cowbell::agent
