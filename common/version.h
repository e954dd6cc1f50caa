#pragma once

namespace cowbell {

const char* version();

}  // namespace cowbell
