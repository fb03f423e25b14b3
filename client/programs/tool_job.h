#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/deposit.h"
#include "client/programs/call_view.h"
#include "client/programs/same_output.h"
#include "client/programs/tool_command.h"
#include "client/settings.h"

namespace cubind::programs {

// A deposit of a tool, as one caller gets it.
struct ServedCall {
  ComparedCode code() const { return {outputs.files.back().content, device_code}; }

  ToolOutputs outputs;
  // As ComparedCode has it.
  std::string device_code;
  // It was made under other paths, and holds some of them.
  bool has_other_paths = false;
  // The tool would never give these names again, so that two such results can be linked.
  bool has_random_names = false;
};

// One call of nvcc or ptxas as a deposit: its key, and the way between its outputs and what is
// stored.
class ToolJob {
 public:
  // Fails as ToolCommand::Parse does.
  static absl::StatusOr<std::shared_ptr<ToolJob>> For(ToolCall call, const Settings& settings);

  ToolJob(ToolCall call, ToolCommand command, bool accepts_paths);
  ToolJob(const ToolJob&) = delete;

  const v1::DepositRequest& request() const { return request_; }
  // For one thread at a time.
  FileState Look(const std::string& path, bool read) { return view_.Look(path, read); }

  // The order to run the real tool.
  ToolOrder OrderToRun(ToolOrder::Kind kind) const;
  // Fails with the reason if the run's result must not be stored.
  absl::StatusOr<Made> DepositOf(const ToolReport& report) const;
  absl::StatusOr<ServedCall> Serve(const NamedFiles& files) const;

 private:
  absl::Status MakeKey(bool keep_paths);
  absl::Status FindNvcc();
  void AddSettings();
  std::string HostCompilerTerm(const std::string& path);
  void AddVariables();
  std::string LiteralWord(const std::string& word);
  std::string OwnPaths() const;

  const ToolCall call_;
  const ToolCommand command_;
  // The path by which nvcc finds itself.
  std::string name_;
  CallFolders folders_;
  CallView view_;
  std::vector<std::string> host_compilers_;
  std::vector<std::string> literal_words_;
  std::vector<std::string> other_paths_;
  v1::DepositRequest request_;
};

}  // namespace cubind::programs
