#include "server/formats/aof/manifest.h"
#include "tests/fuzz/require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cowbell;
  const auto manifest = aof::Manifest::parse({reinterpret_cast<const char*>(data), size});
  if (!manifest) return 0;

  const std::vector<std::string> live = manifest->live_names();
  require(!live.empty(), "a manifest lists something to load");
  for (const std::string& name : live) {
    require(name.find('/') == std::string::npos && name != "..", "its files are in its folder");
  }
  for (const aof::ListedFile& file : manifest->history) {
    require(!manifest->is_live(file.name), "no file is both to be loaded and to be deleted");
  }
  const auto again = aof::Manifest::parse(manifest->text());
  require(again && again->live_names() == live && again->text() == manifest->text(),
          "a manifest that is written out reads back the same");
  return 0;
}
