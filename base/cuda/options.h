#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/cuda/arch.h"

namespace cubind {

// One NVRTC or nvJitLink option. Only those that cubind must act on are understood.
struct Option {
  enum class Kind {
    kOther,
    kTarget,
    kIncludeFolder,
    kPreInclude,
    kDefine,
    kDebug,      // Puts paths into the output.
    kLto,        // -dlto, or nvJitLink's -lto.
    kLinkToPtx,  // nvJitLink's -ptx.
    kRandomSeed,
    kRefused,  // Reads or writes a file where the compiler runs, or lacks its argument.
  };

  Kind kind = Kind::kOther;
  // The argument, for the kinds that take one. For kRefused, the reason.
  std::string value;
  // The option as it goes to the compiler: as typed, but in one word for the kinds that take an
  // argument, so that equal spellings are one cache entry.
  std::vector<std::string> words;
};

// Reads the words as NVRTC does.
std::vector<Option> ParseOptions(absl::Span<const std::string> words);
// Reads them as nvJitLink does, but for taking NVRTC's spellings of the target too.
std::vector<Option> ParseLinkOptions(absl::Span<const std::string> words);

// Those of a message that has a field `options`.
template <typename Message>
std::vector<Option> OptionsOf(const Message& message) {
  return ParseOptions(std::vector<std::string>(message.options().begin(), message.options().end()));
}
template <typename Message>
std::vector<Option> LinkOptionsOf(const Message& message) {
  return ParseLinkOptions(
      std::vector<std::string>(message.options().begin(), message.options().end()));
}

bool HasOption(absl::Span<const Option> options, Option::Kind kind);

// The last target that the options name, if any.
absl::StatusOr<std::optional<Arch>> TargetOf(absl::Span<const Option> options);

// The words to give the compiler beside `target`. Fails on an option that is refused, or that
// names another target.
absl::StatusOr<std::vector<std::string>> AcceptOptions(absl::Span<const Option> options,
                                                       const Arch& target);

}  // namespace cubind
