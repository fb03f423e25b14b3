#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/digest.h"
#include "client/deposit.h"

namespace cubind::dropin {

// Work that a framework does in its own process, as a deposit: its key and its manifest.
class FrameworkJob {
 public:
  // The words are TOOL NAME TARGET INPUT_DIGEST, and then four for each part of the key. Request in
  // python/_cubind_deposits.py says what each kind means.
  //
  //   term     TEXT
  //   file     LABEL  PATH  DEVICE:INODE
  //   program  LABEL  PATH  DEVICE:INODE
  //   held     LABEL  PATH
  //   origin   LABEL  PATH
  static absl::StatusOr<FrameworkJob> For(absl::Span<const std::string> words);

  const v1::DepositRequest& request() const { return request_; }
  // The real path of the program that the work runs, or "".
  const std::string& program() const { return program_; }

  // Confirms the folders that a stored result holds. It may outlive the job.
  Look Looker() const;
  std::vector<v1::Observation> Manifest() const;
  // Whether the files of the key are still as they were.
  bool HasSameFiles() const;

 private:
  absl::Status AddFile(const std::string& label, const std::string& path, const std::string& inode);
  void AddHeldPath(const std::string& label, const std::string& path);

  v1::DepositRequest request_;
  std::string program_;
  std::map<std::string, Digest> files_;
  // As PathCondition::Path gives them.
  std::set<std::string> conditions_;
};

}  // namespace cubind::dropin
