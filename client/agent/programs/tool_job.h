#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/agent/compare/same_output.h"
#include "client/agent/programs/call_view.h"
#include "client/agent/programs/tool_command.h"
#include "client/service/deposit.h"
#include "client/wire/settings.h"

namespace cubind::agent {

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

// One call of a tool as a deposit: its key, and the way between its outputs and what is
// stored.
class ToolJob {
 public:
  // Fails as ToolCommand::Parse does.
  static absl::StatusOr<std::shared_ptr<ToolJob>> For(const Tool& tool, ToolCall call,
                                                      const Settings& settings);

  ToolJob(const Tool& tool, ToolCall call, ToolCommand command, bool accepts_paths);
  ToolJob(const ToolJob&) = delete;

  const v1::DepositRequest& request() const { return request_; }
  // For one thread at a time.
  FileState Look(const std::string& path, bool read) { return view_.Look(path, read); }

  // The same for calls of one compiler with the same options, which tend to cost alike.
  Digest KindOfWork() const;
  // The order to run the real tool.
  ToolOrder OrderToRun(ToolOrder::Kind kind) const;
  // Fails with the reason if the run's result must not be stored.
  absl::StatusOr<Made> DepositOf(const ToolReport& report) const;
  absl::StatusOr<ServedCall> Serve(const NamedFiles& files) const;

 private:
  absl::Status MakeKey(bool keep_paths);
  void SetName();
  absl::Status FindDriver();
  void AddSettings();
  std::string InputTerm(const std::string& path, int place);
  std::string HostCompilerTerm(const std::string& path);
  void AddVariables();
  std::string LiteralWord(const std::string& word);
  std::vector<OutputFile> OutputFiles() const;
  std::string OwnPaths() const;

  const Tool& tool_;
  const ToolCall call_;
  const ToolCommand command_;
  // The path by which a driver finds itself.
  std::string name_;
  CallFolders folders_;
  CallView view_;
  std::vector<std::string> host_compilers_;
  std::vector<std::string> literal_words_;
  std::vector<std::string> other_paths_;
  v1::DepositRequest request_;
};

}  // namespace cubind::agent
