cowbell_library(cowbell_base base fmt::fmt spdlog::spdlog Threads::Threads)
set_source_files_properties(base/version.cc PROPERTIES
  COMPILE_DEFINITIONS COWBELL_VERSION="${PROJECT_VERSION}")
