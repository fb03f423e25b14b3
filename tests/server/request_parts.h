#pragma once

#include <map>
#include <memory>
#include <string>

#include "cache/local/local_store.h"
#include "server/caller/caller.h"
#include "server/request/tiers.h"
#include "server/tool/nvrtc.h"
#include "tests/support/builds.h"

namespace cubind::test {

// A client whose disk is a map from paths to texts. Equal texts are one file.
class MapClient : public Peer {
 public:
  absl::StatusOr<v1::Observations> AskFiles(const v1::FileQuestion& question) override {
    ++questions;
    v1::Observations answer;
    for (const v1::Probe& probe : question.list().probes()) {
      v1::Observation& file = *answer.add_files();
      file.set_path(probe.path());
      const auto text = files.find(probe.path());
      if (text == files.end()) continue;
      file.set_kind(v1::FILE_KIND_REGULAR);
      file.set_identity(std::hash<std::string>()(text->second));
      file.set_digest(Digest::Of(text->second).bytes());
    }
    return answer;
  }

  absl::StatusOr<std::vector<Blob>> AskBlobs(absl::Span<const WantedBlob> wanted,
                                             const Admission& /*admit*/) override {
    std::vector<Blob> blobs;
    for (const WantedBlob& blob : wanted) blobs.emplace_back(files.at(blob.name));
    return blobs;
  }

  std::map<std::string, std::string> files;
  int questions = 0;
};

// What the parts of a request need, without a daemon or a compiler.
class RequestParts : public ::testing::Test {
 protected:
  std::shared_ptr<Caller> NewCaller(Peer& peer, Caller::Terms terms = {}) {
    terms.layers = tiers_->LayersFor(setting_);
    return std::make_shared<Caller>(std::move(terms), peer, tiers_->local(), digests_, limits_);
  }

  static Job NewJob(const std::string& name) {
    Job job{&NvrtcTool()};
    job.task.mutable_compile()->set_name(name);
    job.key = job.tool->KeyOf(job.task, "");
    job.toolchain = std::make_shared<const Toolchain>(Toolchain{{}, LayoutStamps({})});
    return job;
  }

  TempFolder folder_;
  std::unique_ptr<Tiers> tiers_ =
      Tiers::Open(LocalStore::Open(folder_.path(), 1 << 30).value(), {}).value();
  v1::Layers setting_;
  DigestMemo digests_{folder_.path()};
  Limits limits_;
};

}  // namespace cubind::test
