#include "agent/daemon/page.h"

#define COWBELL_EMBED(symbol, path)                                                      \
  asm(".pushsection .rodata\n" #symbol ":\n.incbin \"" path "\"\n.byte 0\n.popsection"); \
  extern "C" const char symbol[]  // NOLINT(bugprone-macro-parentheses): it declares the name.

COWBELL_EMBED(cowbell_page_html, COWBELL_PAGE_FOLDER "/index.html");
COWBELL_EMBED(cowbell_page_style, COWBELL_PAGE_FOLDER "/page.css");
COWBELL_EMBED(cowbell_page_script, COWBELL_PAGE_FOLDER "/page.js");
COWBELL_EMBED(cowbell_page_charts, COWBELL_CHART_JS);

namespace cowbell::agent {

std::optional<PageFile> page_file(std::string_view path) {
  constexpr const char* kScript = "text/javascript; charset=utf-8";
  if (path == "/") return PageFile{cowbell_page_html, "text/html; charset=utf-8"};
  if (path == "/page.css") return PageFile{cowbell_page_style, "text/css; charset=utf-8"};
  if (path == "/page.js") return PageFile{cowbell_page_script, kScript};
  if (path == "/chart.js") return PageFile{cowbell_page_charts, kScript};
  return std::nullopt;
}

}  // namespace cowbell::agent
