#pragma once

#include <vector>

#include "cubind/v1/cubind.pb.h"

namespace cubind::cli {

// What --json prints. Bytes that are not UTF-8 become U+FFFD.

// `paths` has, for each result, the file that it was written to, or "".
std::string ResultsToJson(const std::vector<v1::Result>& results,
                          const std::vector<std::string>& paths);
std::string StatsToJson(const v1::Stats& stats);
std::string MissesToJson(const v1::ExplainResponse& misses);
std::string EntriesToJson(const v1::ListResponse& list);
std::string EntryToJson(const v1::ShowResponse& shown);

// Such as "shared_cache".
std::string NameOf(v1::Origin origin);

}  // namespace cubind::cli
