#include "cache/bucket/shared_bucket.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/bucket_variables.h"
#include "base/os/install_paths.h"
#include "base/plain/environment.h"
#include "base/status.h"
#include "cache/bucket/bucket_lease_board.h"
#include "cache/bucket/bucket_store.h"

namespace cubind {
namespace {

// S3 takes keys of 1,024 bytes.
constexpr size_t kMaxPrefixSize = 900;

struct BucketParts {
  BucketParts(std::string url, std::string prefix, SpawnRequest courier)
      : client(std::move(url), std::move(prefix), std::move(courier)) {}

  BucketClient client;
  BucketStore store{client};
  BucketLeaseBoard board{client};
  Leases leases{board};
};

bool IsBucketName(absl::string_view name) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
  };
  return !name.empty() && name.size() <= 255 && absl::ascii_isalnum(name.front()) &&
         std::ranges::all_of(name, is_allowed);
}

// The daemon may have been started by a run with other credentials.
std::vector<std::string> CourierEnvironment(const v1::Layers& setting) {
  std::vector<std::string> variables = CurrentEnvironment();
  std::erase_if(variables, IsBucketVariable);
  std::ranges::copy_if(setting.bucket_variables(), std::back_inserter(variables), IsBucketVariable);
  return variables;
}

}  // namespace

absl::StatusOr<SharedStore> OpenBucketUrl(absl::string_view url, const v1::Layers& setting,
                                          const Seal& /*seal*/) {
  const bool has_slashes = absl::ConsumePrefix(&url, "s3://");
  const std::vector<std::string> parts = absl::StrSplit(url, '/', absl::SkipEmpty());
  const auto is_dots = [](const std::string& part) { return part == "." || part == ".."; };
  // An '@' may follow a password with a slash in it, which must not be shown as a prefix.
  if (!has_slashes || parts.empty() || url.front() == '/' || !IsBucketName(parts[0]) ||
      url.size() > kMaxPrefixSize || url.find_first_of("?@") != url.npos ||
      std::ranges::any_of(parts, is_dots)) {
    return absl::InvalidArgumentError(absl::StrCat(
        kSharedCacheFlag,
        ": write a bucket as s3://BUCKET/PREFIX, without '?', '@' or '..'; its endpoint and "
        "credentials come from AWS's variables, such as AWS_ENDPOINT_URL"));
  }
  const absl::StatusOr<std::string> program = FindInstalledFile("libexec/cubind/cubind-bucket");
  if (!program.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        kSharedCacheFlag,
        ": this build of cubind has no support for buckets; use the wheel, or build with "
        "aws-c-auth"));
  }
  std::string prefix;
  for (size_t i = 1; i < parts.size(); ++i) absl::StrAppend(&prefix, parts[i], "/");
  const std::string name = "s3://" + absl::StrJoin(parts, "/");
  const auto bucket =
      std::make_shared<BucketParts>(name, prefix,
                                    SpawnRequest{.program = *program,
                                                 .arguments = {*program, parts[0]},
                                                 .environment = CourierEnvironment(setting)});
  return SharedStore{{bucket, &bucket->store}, {bucket, &bucket->leases}, name};
}

}  // namespace cubind
