cowbell_library(cowbell_common . fmt::fmt spdlog::spdlog Threads::Threads)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS COWBELL_VERSION="${PROJECT_VERSION}")
