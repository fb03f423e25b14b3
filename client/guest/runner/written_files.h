#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "client/guest/runner/output_guard.h"
#include "client/wire/tool_messages.h"

namespace cubind::runner {

// What a job's processes write: its outputs, and files of their own that they must remove again.
// Each call comes before the kernel carries the change out. Paths start from the working directory.
class WrittenFiles {
 public:
  explicit WrittenFiles(const std::vector<OutputFile>& outputs);

  // Whether the path is an output or a file of the job's, and so no input.
  bool IsOwn(const std::string& path) const;
  // Whether nvcc has put its temporary files there.
  bool IsTemporaryFolder(const std::string& folder) const;

  // For a path of which IsOwn holds.
  void Look(pid_t thread, const std::string& path);
  void Read(const std::string& path);

  void Open(pid_t thread, const std::string& path, uint64_t flags, uint64_t mode);
  void ChangeMode(const std::string& path, uint64_t mode);
  void MakeFolder(const std::string& path);
  void Remove(const std::string& path);
  void Rename(pid_t thread, const std::string& from, const std::string& to);

  OutputGuard& guard() { return guard_; }
  // Once the job has ended, adds the outputs and intermediates. Returns why a hit could not do the
  // same as the job, or "".
  std::string Finish(ToolReport& report);

 private:
  struct Output {
    OutputFile file;
    // The path itself, and then where each link on its way leads.
    std::vector<std::string> places;
    std::set<pid_t> onlookers;
    bool is_written = false;
    bool is_removed = false;
  };

  static std::vector<Output> Describe(const std::vector<OutputFile>& files);
  std::vector<std::string> PlacesOfOutputs() const;
  Output* OutputAt(const std::string& place);
  void NoteCreation(Output& output, uint64_t mode);
  void Claim(const std::string& path, uint64_t mode);
  void Object(const std::string& reason);

  std::vector<Output> outputs_;
  OutputGuard guard_{PlacesOfOutputs()};
  // The job's own files and folders, by their places, with the mode that each was made with.
  std::map<std::string, uint64_t> made_;
  std::vector<std::string> made_folders_;
  // The last parts of all those paths, which spares most others a search for their place.
  std::unordered_set<std::string> names_;
  std::vector<Intermediate> intermediates_;
  std::string obstacle_;
};

}  // namespace cubind::runner
