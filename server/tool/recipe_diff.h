#pragma once

#include "server/tool/differences.h"
#include "server/tool/tool.h"

namespace cubind {

// Adds each way in which two recipes of one tool differ, such as "config.h changed".
void CompareRecipes(const Tool& tool, const records::Recipe& before, const records::Recipe& after,
                    Differences& found);

}  // namespace cubind
