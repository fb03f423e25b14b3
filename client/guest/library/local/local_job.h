#pragma once

#include <string>
#include <vector>

#include "base/plain/target_name.h"
#include "base/plain/toolkit_search.h"
#include "client/guest/library/local/watched_disk.h"
#include "client/wire/order.h"

namespace cubind {

// How a Work is built in this process, for one target.
struct LocalJob {
  const ToolchainLayout& toolkit;
  TargetName target;
  Format format = Format::kDefault;
  const std::string& working_directory;
};

struct LocalResult {
  Built built;
  // It may be reused for as long as these hold, if at all.
  std::vector<Sighting> sightings;
  bool is_repeatable = true;
};

// Both return code that does not build as a result, and throw other failures. They decide about
// options and formats as the server does.
LocalResult CompileLocally(const SourceWork& source, const LocalJob& job);
// `inputs` has the code of each fragment.
Built LinkLocally(const LinkWork& link, std::vector<std::string> inputs, const LocalJob& job);

}  // namespace cubind
