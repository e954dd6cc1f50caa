cowbell_library(cowbell_agent_kernel ${PROJECT_SOURCE_DIR}/agent/sources/kernel cowbell_base)
