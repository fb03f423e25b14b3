#pragma once

namespace cubind::shim {

// Tells the run's agent of each compiler that this process has loaded and cubind does not serve. It
// makes no system call if there is none.
void ReportOtherCompilers();

}  // namespace cubind::shim
