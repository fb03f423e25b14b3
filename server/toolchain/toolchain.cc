#include "server/toolchain/toolchain.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>

#include "base/cuda/library_identity.h"
#include "base/os/file_search.h"
#include "base/status.h"
#include "base/version.h"

namespace cubind {
namespace {

absl::StatusOr<std::string> IdentityOf(const std::string& library, DigestMemo& memo) {
  if (library.empty()) return "";
  CUBIND_ASSIGN_OR_RETURN(const Digest identity, IdentifyLibrary(library, memo));
  return identity.bytes();
}

// Neither library's API tells the patch. Both have a text such as "release 13.0, V13.0.88".
std::string ReleaseOf(const std::string& library) {
  constexpr absl::string_view kLead = "Cuda compilation tools, release ";
  const UniqueFd file(open(library.c_str(), O_RDONLY | O_CLOEXEC));
  const std::optional<uint64_t> at = FindInFile(file, kLead).value_or(std::nullopt);
  std::array<char, 32> text{};
  if (!at ||
      pread(file.get(), text.data(), text.size() - 1, static_cast<off_t>(*at + kLead.size())) < 0)
    return "";
  const absl::string_view rest = text.data();
  const absl::string_view release =
      absl::ClippedSubstr(rest, std::min(rest.find('V'), rest.size()) + 1);
  return std::string(release.substr(0, release.find_first_not_of("0123456789.")));
}

}  // namespace

absl::StatusOr<Toolchain> Toolchain::Identify(const ToolchainLayout& layout, DigestMemo& memo) {
  Toolchain toolchain{layout, LayoutStamps(layout), {.folders = layout.include_folders}};
  v1::ToolchainInfo& info = toolchain.info;
  CUBIND_ASSIGN_OR_RETURN(*info.mutable_nvrtc_identity(), IdentityOf(layout.nvrtc, memo));
  CUBIND_ASSIGN_OR_RETURN(*info.mutable_nvjitlink_identity(), IdentityOf(layout.nvjitlink, memo));
  const Digest id = Hasher()
                        .Field("nvrtc", info.nvrtc_identity())
                        .Field("nvjitlink", info.nvjitlink_identity())
                        .Finish();
  info.set_id(id.Hex().substr(0, 16));
  info.set_folder(layout.folder);
  for (const std::string& folder : layout.include_folders) info.add_include_folders(folder);
  toolchain.headers.marker = MarkerOf(layout, memo);
  return toolchain;
}

absl::Status Toolchain::Learn(Tier& cache, const Trial& trial) {
  const Digest key = Hasher()
                         .Field("trial by", Version())
                         .Field("nvrtc", info.nvrtc_identity())
                         .Field("nvjitlink", info.nvjitlink_identity())
                         .Finish();
  const records::List known = cache.GetList(key);
  if (!known.items().empty() && info.MergeFromString(known.items(0))) return absl::OkStatus();

  CUBIND_RETURN_IF_ERROR(Try(trial));
  v1::ToolchainInfo learnt;
  learnt.set_version(info.version());
  *learnt.mutable_architectures() = info.architectures();
  learnt.set_nvrtc_release(info.nvrtc_release());
  learnt.set_nvjitlink_release(info.nvjitlink_release());
  cache.AddToList(key, learnt.SerializeAsString(), 1);
  return absl::OkStatus();
}

absl::Status Toolchain::Try(const Trial& trial) {
  // Each takes a few hundredths of a second, which the start of the workers hides.
  auto releases = std::async([nvrtc = layout.nvrtc, nvjitlink = layout.nvjitlink] {
    return std::pair(ReleaseOf(nvrtc), ReleaseOf(nvjitlink));
  });
  CUBIND_RETURN_IF_ERROR(trial(*this));
  const auto [nvrtc, nvjitlink] = releases.get();
  if (!layout.nvrtc.empty()) info.set_nvrtc_release(nvrtc.empty() ? info.version() : nvrtc);
  if (!layout.nvjitlink.empty()) {
    info.set_nvjitlink_release(nvjitlink.empty() ? info.version() : nvjitlink);
  }
  // The first releases of nvJitLink do not tell their version either.
  info.set_version(CudaVersionText(CudaRelease::Parse(release()).version));
  if (stamps.HasLibraryChanged())
    return absl::AbortedError("its libraries changed as they were loaded");
  return absl::OkStatus();
}

}  // namespace cubind
