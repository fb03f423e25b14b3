#pragma once

#include "absl/status/statusor.h"
#include "client/build_spec.h"
#include "client/dropin/frames.h"

namespace cubind::dropin {

// A compile or link that the service can do exactly as the program's own library would.
struct ProgramJob {
  // Takes a kCompile, kLink or kAssemble. If the service cannot, the status's message says why in
  // a few words.
  static absl::StatusOr<ProgramJob> For(Request request);

  // The reply that a result makes, or why it makes none.
  absl::StatusOr<Reply> ReplyFrom(v1::Result result) const;

  BuildSpec spec;
  std::string library;
  bool has_default_target = false;
  bool is_assembly = false;
  // Whether it only shows that a PTX assembles, and its output is of no use.
  bool is_trial = false;
};

}  // namespace cubind::dropin
