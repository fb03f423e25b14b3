#include "server/toolchain/refusals.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/cuda/handed_library.h"
#include "base/net/metadata_names.h"

namespace cubind {
namespace {

constexpr char kNoToolchainFitsPayload[] = "cubind/no-toolchain-fits";
constexpr char kLibraryUnseenPayload[] = "cubind/library-unseen";

absl::Status WithPayload(absl::Status status, absl::string_view type) {
  status.SetPayload(type, absl::Cord());
  return status;
}

}  // namespace

absl::Status NoToolchainFitsError(absl::string_view why) {
  return WithPayload(absl::FailedPreconditionError(absl::StrCat(kNoToolchainFits, why)),
                     kNoToolchainFitsPayload);
}

bool IsNoToolchainFits(const absl::Status& status) {
  return status.GetPayload(kNoToolchainFitsPayload).has_value();
}

absl::Status LibraryUnseenError(absl::string_view path) {
  return WithPayload(absl::NotFoundError(absl::StrCat(kLibraryUnseen, path)),
                     kLibraryUnseenPayload);
}

bool IsLibraryUnseen(const absl::Status& status) {
  return status.GetPayload(kLibraryUnseenPayload).has_value();
}

absl::Status AsFailedPrecondition(const absl::Status& status) {
  absl::Status result = absl::FailedPreconditionError(status.message());
  status.ForEachPayload(
      [&](absl::string_view type, const absl::Cord& value) { result.SetPayload(type, value); });
  return result;
}

}  // namespace cubind
