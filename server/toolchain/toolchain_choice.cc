#include "server/toolchain/toolchain_choice.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/net/metadata_names.h"
#include "base/status.h"
#include "base/version.h"

namespace cubind {
namespace {

// A pinned folder has already decided which are candidates.
bool IsPinnedBy(const Toolchain& toolchain, const std::string& pin) {
  return pin.empty() || absl::StartsWith(pin, "/") ||
         absl::StartsWith(toolchain.release() + ".", pin + ".") ||
         (pin.size() >= 4 && absl::StartsWith(toolchain.info.id(), pin));
}

// Why a toolchain cannot serve a request, or "" if it can.
std::string Objection(const Toolchain& toolchain, const v1::ToolchainChoice& choice,
                      const ToolchainNeeds& needs) {
  const v1::ToolchainInfo& info = toolchain.info;
  if (!IsPinnedBy(toolchain, choice.pin())) {
    return absl::StrCat("is not the pinned '", choice.pin(), "'");
  }
  if (std::ranges::count(needs.passed_over, info.id()) > 0) return "has failed at it";
  if (needs.compiler && info.nvrtc_identity().empty()) return "has no NVRTC";
  if (needs.linker && info.nvjitlink_identity().empty()) return "has no nvJitLink";
  if (!choice.library_identity().empty() &&
      choice.library_identity() !=
          (needs.linker ? info.nvjitlink_identity() : info.nvrtc_identity())) {
    return "is another build than the client's";
  }
  const int driver = choice.driver_version();
  const int version = CudaRelease::Parse(toolchain.release()).version;
  if (driver != 0 && (needs.gives_ptx ? version > driver : version / 1000 > driver / 1000)) {
    return absl::StrCat("gives ", needs.gives_ptx ? "PTX" : "code",
                        " that the client's driver, for CUDA ", CudaVersionText(driver),
                        ", cannot load");
  }
  return "";
}

std::string UnknownTarget(const Toolchain& toolchain, absl::Span<const Arch> targets) {
  const auto& known = toolchain.info.architectures();
  for (const Arch& target : targets) {
    if (known.empty() || std::count(known.begin(), known.end(), target.number) > 0) continue;
    return absl::StrCat("unknown target ", target.Name(), "; CUDA ", toolchain.release(),
                        " builds for sm_", absl::StrJoin(known, ", sm_"));
  }
  return "";
}

auto RankOf(const Toolchain& toolchain) {
  return std::tuple(!toolchain.headers.marker.empty(), !toolchain.headers.folders.empty(),
                    CudaRelease::Parse(toolchain.release()));
}

}  // namespace

Candidate ChooseAmong(absl::Span<const Candidate> candidates, const v1::ToolchainChoice& choice,
                      const ToolchainNeeds& needs) {
  std::shared_ptr<const Toolchain> best;
  std::vector<std::string> objections;
  std::string unknown_target;
  for (const Candidate& candidate : candidates) {
    if (!candidate.ok()) {
      objections.emplace_back(candidate.status().message());
      continue;
    }
    const Toolchain& toolchain = **candidate;
    if (const std::string objection = Objection(toolchain, choice, needs); !objection.empty()) {
      objections.push_back(
          absl::StrCat("CUDA ", toolchain.release(), " (", toolchain.info.id(), ") ", objection));
    } else if (std::string unknown = UnknownTarget(toolchain, needs.targets); !unknown.empty()) {
      unknown_target = std::move(unknown);
    } else if (!best || RankOf(toolchain) > RankOf(*best)) {
      best = *candidate;
    }
  }
  if (best) return best;
  if (!unknown_target.empty()) return absl::InvalidArgumentError(unknown_target);
  // With commas, since a summary of `cubind run` ends at the first semicolon.
  return NoToolchainFits(absl::StrJoin(objections, ", and "));
}

absl::Status NoToolchainFits(absl::string_view why) {
  return WithCause(absl::FailedPreconditionError(absl::StrCat("no toolchain fits: ", why)),
                   kNoToolchainFits);
}

}  // namespace cubind
