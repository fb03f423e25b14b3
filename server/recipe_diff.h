#pragma once

#include <string>
#include <vector>

#include "records.pb.h"

namespace cubind {

// Says in a few words each way in which two recipes differ, such as "config.h changed".
std::vector<std::string> Differences(const records::Recipe& before, const records::Recipe& after);

}  // namespace cubind
