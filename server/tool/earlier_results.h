#pragma once

#include "server/tool/tool.h"

// An entry without `declares_names` was compiled under virtual names, with a seed that its key
// gave and a clock that could go unnoticed. Most are right all the same.

namespace cubind {

// Whether the compiler would be given a virtual name for its source or an include folder, unless
// the client tells the real one.
bool HasVirtualFolders(const records::Task& task);

// Whether the result may differ from NVRTC's or nvJitLink's own for one of those reasons. `read`
// gives its recipe and outputs, and its source if that is kept.
bool MayHoldFalseNames(const records::Task& task, const Digest& task_key,
                       const records::Entry& entry, const Tool::BlobReader& read);

}  // namespace cubind
