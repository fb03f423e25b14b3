#include "client/dropin/helper/framework_job.h"

#include <algorithm>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/manifest/digest_memo.h"
#include "base/manifest/path_condition.h"
#include "base/os/file.h"
#include "base/os/random_names.h"
#include "base/status.h"
#include "client/settings.h"

namespace cubind::dropin {
namespace {

// Of the title, and of each part.
constexpr size_t kWordsInGroup = 4;

const Settings& RunSettings() {
  static const Settings& settings = *new Settings(Settings::FromEnvironment());
  return settings;
}

// Each condition is a folder of its own.
FileState StateOfCondition(const std::string& path) {
  return {.kind = FileKind::kDirectory, .identity = std::hash<std::string>()(path)};
}

}  // namespace

absl::StatusOr<FrameworkJob> FrameworkJob::For(absl::Span<const std::string> words) {
  if (words.empty() || words.size() % kWordsInGroup != 0) {
    return absl::InvalidArgumentError("a request of an unknown form");
  }
  FrameworkJob job;
  job.request_.set_tool(words[0]);
  job.request_.set_name(words[1]);
  job.request_.set_target(words[2]);
  job.request_.set_input_digest(words[3]);
  for (size_t at = kWordsInGroup; at < words.size(); at += kWordsInGroup) {
    const std::string& kind = words[at];
    const std::string& label = words[at + 1];
    const std::string& path = words[at + 2];
    if (kind == "term") {
      job.request_.add_terms(label);
    } else if (kind == "file" || kind == "program") {
      CUBIND_RETURN_IF_ERROR(job.AddFile(label, path, words[at + 3]));
      if (kind == "program") job.program_ = path;
    } else if (kind != "held" && kind != "origin") {
      return absl::InvalidArgumentError("a request of an unknown form");
    } else if (RunSettings().keep_paths) {
      job.request_.add_terms(absl::StrCat(label, "=", path));
    } else if (kind == "held") {
      job.AddHeldPath(label, path);
    }
  }
  return job;
}

absl::Status FrameworkJob::AddFile(const std::string& label, const std::string& path,
                                   const std::string& inode) {
  const FileStamp stamp = FileStamp::OfPath(path).value_or(FileStamp());
  if (absl::StrCat(stamp.device, ":", stamp.inode) != inode) {
    return absl::UnimplementedError("another view of the file system");
  }
  CUBIND_ASSIGN_OR_RETURN(const Digest digest, DigestMemo::OfThisUser().DigestOf(path));
  request_.add_terms(absl::StrCat(label, "'s digest=", digest.Hex()));
  files_.emplace(path, digest);
  return absl::OkStatus();
}

// The file's own name is in the key. A generator may give one kernel any number of names, and
// only so many manifests are kept for one key.
void FrameworkJob::AddHeldPath(const std::string& label, const std::string& path) {
  const std::string lasting = absl::StartsWith(path, "/") ? WithoutRandomNames(path) : path;
  const size_t name = lasting.rfind('/') + 1;
  request_.add_terms(absl::StrCat(label, "=", lasting.substr(name)));
  conditions_.insert(PathCondition{label, lasting.substr(0, name)}.Path());
}

Look FrameworkJob::Looker() const {
  return [own = conditions_](const std::string& path, bool /*read*/) {
    const bool holds =
        own.contains(path) || (RunSettings().accepts_paths() && PathCondition::FromPath(path));
    return holds ? StateOfCondition(path) : FileState();
  };
}

std::vector<v1::Observation> FrameworkJob::Manifest() const {
  std::vector<v1::Observation> manifest;
  for (const std::string& path : conditions_) {
    v1::Observation& condition = manifest.emplace_back();
    condition.set_path(path);
    condition.set_kind(v1::FILE_KIND_DIRECTORY);
    condition.set_identity(StateOfCondition(path).identity);
  }
  return manifest;
}

bool FrameworkJob::HasSameFiles() const {
  return std::ranges::all_of(files_, [](const auto& file) {
    return DigestMemo::OfThisUser().DigestOf(file.first).value_or(Digest()) == file.second;
  });
}

}  // namespace cubind::dropin
