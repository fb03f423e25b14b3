#pragma once

#include "absl/status/statusor.h"
#include "client/service/files/build_spec.h"
#include "client/wire/compiler_messages.h"

namespace cubind::agent {

// A compile or link that the service can do exactly as the program's own library would.
struct CompilerJob {
  // Takes a kCompile, kLink or kAssemble. If the service cannot, the status's message says why in
  // a few words.
  static absl::StatusOr<CompilerJob> For(CompilerCall request);

  // The reply that a result makes, or why it makes none. It takes the code out of the result.
  absl::StatusOr<CompilerReply> ReplyFrom(v1::Result& result) const;

  BuildSpec spec;
  std::string library;
  bool has_default_target = false;
  bool is_assembly = false;
  // Whether it only shows that a PTX assembles, and its output is of no use.
  bool is_trial = false;
};

}  // namespace cubind::agent
