#pragma once

namespace cubind {

// Such as "0.1.0".
const char* Version();

}  // namespace cubind
