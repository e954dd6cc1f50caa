cowbell_library(cowbell_base base fmt::fmt spdlog::spdlog Threads::Threads)
set_source_files_properties(base/version.cc PROPERTIES
  COMPILE_DEFINITIONS COWBELL_VERSION="${PROJECT_VERSION}")
cowbell_library(cowbell_memory memory cowbell_base)
cowbell_library(cowbell_table table cowbell_memory)
cowbell_library(cowbell_types types cowbell_table)
cowbell_library(cowbell_keyspace keyspace cowbell_types)
cowbell_library(cowbell_protocol protocol cowbell_memory)
