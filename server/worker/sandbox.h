#pragma once

namespace cubind::worker {

// Each of these confines the calling process for good, and returns false where the kernel
// lacks the means. Either alone keeps it from opening a file.

// Takes away every right to the file system.
bool EnterLandlock();

// Allows only the system calls that compute, and that use descriptors already open.
bool EnterSeccomp();

}  // namespace cubind::worker
