#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/tool/tool.h"

namespace cubind {

// Says in a few words each way in which two recipes of one tool differ, such as "config.h changed".
std::vector<std::string> Differences(const Tool& tool, const records::Recipe& before,
                                     const records::Recipe& after);

// For the tools' own part of that. Adds "X added", "X changed" and "X removed".
using NamedValues = std::map<std::string, std::string>;
void DiffContents(const NamedValues& before, const NamedValues& after,
                  std::vector<std::string>& lines);

}  // namespace cubind
