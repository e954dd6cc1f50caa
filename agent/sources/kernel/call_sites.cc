#include "agent/sources/kernel/call_sites.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <sstream>
#include <string>

#include "common/kernel.h"
#include "probes/shared.h"

namespace cowbell::agent {
namespace {

constexpr uint64_t kLargestSection = 64 << 20;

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

// Calls visit(header, data) until it returns true.
template <typename Wanted, typename Visitor>
void visit_sections(Elf* elf, Wanted wanted, Visitor visit) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr || header.sh_size > kLargestSection) continue;
    Elf_Data* data = wanted(header) ? elf_getdata(section, nullptr) : nullptr;
    if (data != nullptr && data->d_buf != nullptr && visit(header, *data)) return;
  }
}

bool add_instructions(Elf* elf, uint32_t number, CallSites& sites) {
  const std::string wanted = instructions_for(number);
  const size_t before = sites.instructions.offsets.size();
  const auto is_code = [](const GElf_Shdr& header) { return header.sh_flags & SHF_EXECINSTR; };
  visit_sections(elf, is_code, [&](const GElf_Shdr& header, const Elf_Data& data) {
    const std::string_view code(static_cast<const char*>(data.d_buf), data.d_size);
    for (size_t at = code.find(wanted); at < code.size(); at = code.find(wanted, at + 1)) {
      add_site(sites.instructions, header.sh_offset + at, number);
      add_site(sites.instructions, header.sh_offset + at + wanted.size(),
               number | COWBELL_SITE_AFTER);
    }
    return false;
  });
  return sites.instructions.offsets.size() > before;
}

void add_function(Elf* elf, const Call& call, CallSites& sites) {
  const auto has_symbols = [](const GElf_Shdr& header) {
    return header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM;
  };
  visit_sections(elf, has_symbols, [&](const GElf_Shdr& header, Elf_Data& data) {
    GElf_Sym symbol{};
    for (int i = 0; gelf_getsym(&data, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(elf, header.sh_link, symbol.st_name);
      GElf_Shdr home{};
      if (name == nullptr || std::strcmp(name, call.function) != 0 ||
          GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
          gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &home) == nullptr) {
        continue;
      }
      const uint64_t offset = symbol.st_value - home.sh_addr + home.sh_offset;
      add_site(sites.instructions, offset, call.number | COWBELL_SITE_FUNCTION);
      add_site(sites.returns, offset, call.number | COWBELL_SITE_AFTER);
      return true;
    }
    return false;
  });
}

// The path is the process's to choose, so nothing is opened for reading until it is a plain file.
Result<Descriptor> open_plain_file(const std::string& path) {
  const Descriptor place(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0) return fail_errno("cannot open " + path, errno);
  if (!S_ISREG(status.st_mode)) return fail(path + " is not a file");
  Descriptor file(
      open(("/proc/self/fd/" + std::to_string(place.get())).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail_errno("cannot open " + path, errno);
  return file;
}

}  // namespace

bool is_c_library(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with("libc.so") || name.starts_with("libc-") || name.starts_with("ld-musl");
}

Result<Descriptor> open_c_library(int pid) {
  const std::string process = "/proc/" + std::to_string(pid);
  const Result<std::string> maps = read_file(process + "/maps");
  COWBELL_TRY(maps);
  std::istringstream lines(*maps);
  for (std::string line; std::getline(lines, line);) {
    const size_t path = line.find('/');
    if (path == std::string::npos || !is_c_library(line)) continue;
    // Only this reaches a library that an upgrade has since replaced, but it takes CAP_SYS_ADMIN.
    Result<Descriptor> mapped =
        open_plain_file(process + "/map_files/" + line.substr(0, line.find(' ')));
    return mapped ? std::move(mapped) : open_plain_file(process + "/root" + line.substr(path));
  }
  return open_plain_file(process + "/exe");
}

Result<CallSites> find_call_sites(int file) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file, ELF_C_READ, nullptr), elf_end);
  if (!elf) return fail(std::string("cannot read its C library: ") + elf_errmsg(-1));
  CallSites sites;
  for (const Call& call : kProbedCalls) {
    if (!add_instructions(elf.get(), call.number, sites) && call.function != nullptr) {
      add_function(elf.get(), call, sites);
    }
  }
  return sites;
}

}  // namespace cowbell::agent
