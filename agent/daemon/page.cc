#include "agent/daemon/page.h"

// The build lists the files of agent/page in page_files.inc.
#define COWBELL_PAGE_FILE(symbol, name)                                             \
  asm(".pushsection .rodata\n" #symbol ":\n.incbin \"" COWBELL_PAGE_FOLDER "/" name \
      "\"\n.byte 0\n.popsection");                                                  \
  extern "C" const char symbol[];  // NOLINT(bugprone-macro-parentheses): it declares the name.
#include "page_files.inc"
#undef COWBELL_PAGE_FILE

namespace cowbell::agent {

std::optional<PageFile> page_file(std::string_view path) {
  if (path == "/") path = "/index.html";
  const char* type = path.ends_with(".js")    ? "text/javascript; charset=utf-8"
                     : path.ends_with(".css") ? "text/css; charset=utf-8"
                                              : "text/html; charset=utf-8";
#define COWBELL_PAGE_FILE(symbol, name) \
  if (path == "/" name) return PageFile{symbol, type};
#include "page_files.inc"
#undef COWBELL_PAGE_FILE
  return std::nullopt;
}

}  // namespace cowbell::agent
