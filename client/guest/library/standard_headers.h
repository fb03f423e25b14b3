#pragma once

#include "client/wire/work.h"

namespace cubind {

// An archive of <cstdint>, <math.h> and their like, each of which leads to libcu++'s.
const Content& StandardHeadersArchive();

}  // namespace cubind
