#include "base/version.h"

namespace cubind {

const char* Version() { return CUBIND_VERSION; }

}  // namespace cubind
