#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command_line.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind::cli {

// The flags that narrow `list` and `export`.
class FilterFlags {
 public:
  explicit FilterFlags(CommandLine& line);

  // After the line has been parsed.
  absl::StatusOr<v1::EntryFilter> Read() const;

 private:
  const Settings& settings_;
  std::vector<std::string> arch_;
  std::vector<std::string> tools_;
  std::string since_;
};

}  // namespace cubind::cli
