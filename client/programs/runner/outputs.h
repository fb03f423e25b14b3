#pragma once

#include <optional>
#include <string>

#include "client/programs/tool_frames.h"

namespace cubind::programs {

// A private folder for one run of the tool. The tool writes everything there, so a run that is
// cut short leaves no half output, and no other process can change what is deposited.
class Scratch {
 public:
  // Returns nothing if the temporary folder cannot be written.
  static std::optional<Scratch> Make(const ToolOrder& order);
  void Remove() const;

  const std::string& folder() const { return folder_; }
  std::string code_path() const { return folder_ + "/out/" + code_name_; }
  std::string dependency_path() const { return folder_ + "/dependencies"; }
  int out() const { return out_; }
  int err() const { return err_; }

  // Reads what the tool wrote. Returns whether that is its code, and no file beside it.
  bool Collect(ToolOutputs& outputs) const;

 private:
  std::string folder_;
  std::string code_name_;
  int out_ = -1;
  int err_ = -1;
};

// Puts each file in its place in one step. Returns false if one cannot be written.
bool WriteFiles(const ToolOrder& order, const ToolOutputs& outputs);

void WriteStreams(const ToolOutputs& outputs);

}  // namespace cubind::programs
