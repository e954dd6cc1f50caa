#include <cstdio>
#include <exception>

#include "tests/bench/generator/driver.h"

int main(int count, char** words) {
  try {
    auto options = cowbell::load::Options::parse(count, words);
    cowbell::load::Driver(options).run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cowbell-load: %s\n", error.what());
    return 1;
  }
}
