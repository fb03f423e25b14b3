#pragma once

#include <nvJitLink.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/plain/target_name.h"

namespace cubind::linking {

struct LinkOrder {
  TargetName target;
  // Without the target.
  std::vector<std::string> options;
  // Whether -lto is added where the inputs or the output need it.
  bool may_add_lto = true;
  bool to_ptx = false;
  bool drops_byte_order_marks = true;
  std::vector<std::string> inputs;
  // What the log calls each input.
  std::vector<std::string> names;
};

struct Linked {
  // kBadInput is for an unknown option or a damaged fragment.
  enum class Verdict : uint8_t { kSucceeded, kCodeError, kBadInput };

  Verdict verdict = Verdict::kSucceeded;
  std::string log;
  // Empty if the options ask for no code.
  std::string code;
};

// The functions of one loaded nvJitLink. It keeps some options for as long as it is loaded, so only
// its first link is a fresh linker's.
class LinkLibrary {
 public:
  // Returns what nvJitLink has written to standard error since the last call. That is the only
  // place where it reports a symbol that is defined twice.
  using TakeComplaints = std::function<std::string()>;

  explicit LinkLibrary(void* library);

  // Why it cannot be used, or "".
  const std::string& problem() const { return problem_; }
  // As 13000 for 13.0, or 0 for releases too old to tell.
  int version() const { return version_; }

  // Unlike nvJitLink, this fails when an input is damaged or dropped, or a symbol is defined twice.
  Linked Link(LinkOrder order, const TakeComplaints& take_complaints) const;

 private:
  Linked Run(const LinkOrder& order, const std::vector<std::string>& built_for,
             const TakeComplaints& take_complaints) const;

  // Written out, since the header wraps each of these in a versioned inline function.
  template <typename... Parameters>
  using Function = nvJitLinkResult (*)(nvJitLinkHandle, Parameters...);

  nvJitLinkResult (*create_)(nvJitLinkHandle*, uint32_t, const char**) = nullptr;
  nvJitLinkResult (*destroy_)(nvJitLinkHandle*) = nullptr;
  Function<nvJitLinkInputType, const void*, size_t, const char*> add_ = nullptr;
  Function<> complete_ = nullptr;
  Function<size_t*> cubin_size_ = nullptr;
  Function<void*> cubin_ = nullptr;
  Function<size_t*> ptx_size_ = nullptr;
  Function<char*> ptx_ = nullptr;
  Function<size_t*> error_log_size_ = nullptr;
  Function<char*> error_log_ = nullptr;
  Function<size_t*> info_log_size_ = nullptr;
  Function<char*> info_log_ = nullptr;

  std::string problem_;
  int version_ = 0;
};

}  // namespace cubind::linking
