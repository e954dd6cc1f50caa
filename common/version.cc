#include "common/version.h"

namespace cowbell {

const char* version() { return COWBELL_VERSION; }

}  // namespace cowbell
