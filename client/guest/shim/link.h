#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/guest/shim/library.h"
#include "client/wire/compiler_messages.h"

namespace cubind::shim {

// What the shim knows of one real nvJitLink handle.
//
// nvJitLink judges each input as it is added, and for PTX that is the slow step. So PTX is held
// back once the service has said that it assembles, and what follows it is tried on a spare handle.
// Whenever the real handle has to speak for itself, it first catches up on what was held back.
class Link {
 public:
  Link(RealFunction create, void* handle, std::vector<std::string> options);

  // `input` is empty if it could not be copied. `add` gives it to a real handle.
  int Add(std::optional<CallItem> input, const std::function<int(void* handle)>& add);
  int Complete(const RealFunction& real);

  // What the service linked, until the real handle takes over.
  const CompilerReply* served() const { return state_ == State::kServed ? &reply_ : nullptr; }

  // Hands over to the real handle for good. `reason` is counted, unless it is empty.
  void CatchUp(std::string_view reason);

 private:
  enum class State { kOpen, kServed, kReal };

  // The function that goes with `create_`: C++ callers have a set for each version of CUDA.
  RealFunction Function(std::string_view verb) const;
  int AddCopy(void* handle, const CallItem& input) const;
  // Runs `use` on a new handle with the same options. False if there is none to be had.
  bool WithSpareHandle(const std::function<bool(void* handle)>& use) const;
  CompilerReply Ask(CompilerCall::Kind kind, std::vector<CallItem> inputs) const;
  bool MatchesRealLink() const;

  RealFunction create_;
  void* handle_;
  std::vector<std::string> options_;
  // They never move, since the real library may point into them.
  std::deque<CallItem> inputs_;
  // How many of `inputs_` the real handle has.
  size_t added_ = 0;
  State state_ = State::kOpen;
  CompilerReply reply_;
};

}  // namespace cubind::shim
