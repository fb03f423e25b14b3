#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/deposit.h"
#include "client/programs/call_view.h"
#include "client/programs/tool_command.h"

namespace cubind::programs {

// One call of nvcc or ptxas as a deposit: its key, and the way between its outputs and what is
// stored.
class ToolJob {
 public:
  // Fails as ToolCommand::Parse does.
  static absl::StatusOr<std::shared_ptr<ToolJob>> For(ToolCall call, bool keep_paths);

  ToolJob(ToolCall call, ToolCommand command);
  ToolJob(const ToolJob&) = delete;

  const v1::DepositRequest& request() const { return request_; }
  // For one thread at a time.
  FileState Look(const std::string& path, bool read) { return view_.Look(path, read); }

  // The order to run the real tool.
  ToolOrder OrderToRun(ToolOrder::Kind kind) const;
  // Fails with the reason if the run's result must not be stored.
  absl::StatusOr<Made> DepositOf(ToolReport report) const;

  absl::StatusOr<ToolOrder> OrderToServe(const NamedFiles& files) const;
  // Whether the deposit was made with this caller's own paths.
  bool HasOwnPaths(const NamedFiles& files) const;

 private:
  absl::Status MakeKey(bool keep_paths);
  absl::Status FindNvcc();
  void AddSettings(bool maps_folders);
  std::string HostCompilerTerm(absl::string_view label, const std::string& path, bool maps_folders);
  void AddVariables(bool maps_folders);
  std::string LiteralWord(const std::string& word);
  std::string OwnPaths() const;

  const ToolCall call_;
  const ToolCommand command_;
  // What the real tool is told that its name is.
  std::string name_;
  CallFolders folders_;
  CallView view_;
  std::vector<std::string> literal_words_;
  std::vector<std::string> other_paths_;
  v1::DepositRequest request_;
};

}  // namespace cubind::programs
