#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "protocol.pb.h"
#include "server/tool/job.h"

namespace cubind {

inline bool IsAbsolute(absl::string_view path) { return absl::StartsWith(path, "/"); }

using RealNames = google::protobuf::RepeatedPtrField<v1::RealName>;

// Translates between the real paths that the compiler has in one job, and the virtual ones of its
// key and manifest.
class RealPaths {
 public:
  struct Folder {
    bool is_toolkit() const;

    std::string label;
    // Has no '/' at its end.
    std::string virtual_name;
    // What the compiler puts before the name of a file in it. Empty for the working directory.
    std::string prefix;
    // Newer releases of NVRTC look for a relative path under the working directory. So a relative
    // folder is listed once more with that before it, and so is the working directory itself.
    bool is_anchored = false;
  };

  // `texts` are those that the job names.
  RealPaths(const Job& job, RealNames names, absl::Span<const absl::string_view> texts);

  const RealNames& names() const { return names_; }
  // Null if the client gave none for that label.
  const v1::RealName* NameOf(absl::string_view label) const;
  // The source's, the include folders and the toolkit's.
  const std::vector<Folder>& folders() const { return folders_; }
  // Never an anchored one.
  const Folder* FolderOfVirtual(absl::string_view path) const;
  const std::string& program() const { return program_; }
  const std::string& working_directory() const { return working_directory_; }

  std::string RealOf(absl::string_view virtual_path) const;
  // Every virtual path that stands for the probe's. Where folders lie in one another there are
  // several, and that of the innermost comes first.
  std::vector<std::string> VirtualsOf(const v1::Probe& probe) const;

  void MakeReal(worker::Job& order) const;
  // Gives a log the virtual paths of the program and these files, so that any caller can read it.
  std::string InVirtualTerms(absl::string_view log, const records::Recipe& recipe) const;

 private:
  void AddAnchored(const records::Task& task);
  void AddToolkit(const Job& job, absl::Span<const absl::string_view> texts);
  void AddRoutinePaths(const records::Compile& compile);

  RealNames names_;
  std::string virtual_program_;
  std::string program_;
  std::string working_directory_;
  // The longest prefix comes first.
  std::vector<Folder> folders_;
  // What the compiler stats in every compile, by the names that it makes up for them.
  absl::flat_hash_map<std::string, std::string> routine_paths_;
};

}  // namespace cubind
