#include "server/store/memory/reservation.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "server/store/memory/size_classes.h"

namespace cowbell {
namespace {

size_t round_up_to_chunk(size_t bytes) { return (bytes + kChunkBytes - 1) & ~(kChunkBytes - 1); }

}  // namespace

void abort_out_of_memory(size_t wanted_bytes) {
  // Not the log: this may be a forked child, and logging allocates.
  std::fprintf(stderr,
               "Out of memory: there is no room for %zu more bytes. Raise ulimit -v or the "
               "overcommit limit, or set a lower maxmemory\n",
               wanted_bytes);
  std::abort();
}

Reservation::Reservation(size_t size, InChild in_child) : size_(round_up_to_chunk(size)) {
  void* mapping = mmap(nullptr, size_ + kChunkBytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) abort_out_of_memory(size_);
  mapping_ = static_cast<char*>(mapping);
  start_ = reinterpret_cast<char*>(round_up_to_chunk(reinterpret_cast<size_t>(mapping)));
  // Under THP=always a few bytes of bookkeeping would otherwise take a whole huge page.
  if (in_child == InChild::kAbsent) {
    madvise(start_, size_, MADV_DONTFORK);
    madvise(start_, size_, MADV_NOHUGEPAGE);
  }
}

Reservation::~Reservation() { munmap(mapping_, size_ + kChunkBytes); }

bool Reservation::try_commit(size_t bytes) {
  if (bytes <= committed_) return true;
  if (bytes > size_) return false;
  // In growing steps, since each waits for the page faults of other threads.
  const size_t ahead = std::min(committed_ + committed_ / 8, size_);
  for (const size_t end : {round_up_to_chunk(std::max(bytes, ahead)), round_up_to_chunk(bytes)}) {
    if (mprotect(start_ + committed_, end - committed_, PROT_READ | PROT_WRITE) != 0) continue;
    committed_ = end;
    return true;
  }
  return false;
}

}  // namespace cowbell
