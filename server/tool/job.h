#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/blob.h"
#include "records.pb.h"
#include "server/toolchain/toolchain.h"

namespace cubind {

class Tool;

// One task that a request needs done, with what it takes to do it here.
struct Job {
  const Tool* tool = nullptr;
  records::Task task;
  Digest key;
  // Null for a tool that needs none of the server's.
  std::shared_ptr<const Toolchain> toolchain;
  // Whose files it sees: the position of its fragment, or 0.
  uint32_t source = 0;
  // The output that the request is after.
  v1::Format format = v1::FORMAT_UNSPECIFIED;
  // Which outputs a hit has to read from the cache.
  enum class Need { kNone, kOne, kAll } need = Need::kOne;
  // The key under which an earlier cubind stored the same task, if that is another.
  std::optional<Digest> earlier_key;
  // Whether it waits for an equal job that is running, and whether a stored result will do.
  bool joins_others = true;
  bool takes_stored = true;
  // Whether an error in its code is stored, and served from the cache.
  bool keeps_errors = false;
  // What a compile's anonymous namespaces are named after, or 0 if its options have a seed.
  uint32_t seed = 0;
  // Whether it is a program of the server's own, in the folder of the caller's.
  bool is_stand_in = false;
  // Inputs that earlier jobs made. The cache may not have had room for them.
  std::vector<Blob> made_inputs;
};

}  // namespace cubind
