#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/manifest/path_condition.h"
#include "client/service/files/build_spec.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// A source as the server sees it, with virtual names for its folders, and the way back from them.
class MappedSource {
 public:
  enum class Naming {
    kVirtual,
    kReal,
    // As in the stored results that hold their caller's paths by their keys, and not by conditions:
    // real with line tables, and otherwise relative folders as they were typed.
    kAsTyped,
  };

  // An empty `working_directory` is this process's own. `spec` must outlive this.
  MappedSource(const SourceSpec& spec, std::string working_directory, Naming naming);

  Naming naming() const { return naming_; }
  const SourceSpec& spec() const { return spec_; }
  // It names each text by digest alone.
  const v1::Source& message() const { return message_; }
  // These are the compiler's paths. Each folder ends with '/'.
  const std::vector<std::string>& include_folders() const { return include_folders_; }
  const std::vector<std::string>& pre_includes() const { return pre_includes_; }

  // Where one of the compiler's paths is on this machine, or nothing if it stands for no place.
  // Only the folder's name is replaced: ".." and symlinks are left to the operating system.
  std::optional<std::string> Resolve(absl::string_view path) const;
  // Rewrites a log or message to the paths that the user gave.
  std::string InUserTerms(absl::string_view text) const;
  // What the compiler is to be given for the virtual names.
  std::vector<v1::RealName> RealNames() const;
  // Whether a result that holds that name is this source's, or else, with `accepts_paths`, may
  // stand in for it.
  bool Meets(const PathCondition& condition, bool accepts_paths) const;
  // Whether Naming::kAsTyped gives another message.
  bool DiffersAsTyped() const;

 private:
  struct Folder {
    std::string label;
    std::string virtual_name;
    // Ends with '/', or is empty for the working directory.
    std::string spelling;
    // What the compiler is given.
    std::string typed;
  };

  bool MayMap(absl::string_view spelling) const;
  // Returns the compiler's name for a folder. Both end with '/', unless empty.
  std::string Map(absl::string_view label, absl::string_view spelling, absl::string_view typed);
  std::string MapFile(absl::string_view label, absl::string_view path);
  std::string Anchor(std::string path) const;
  std::string WorkingDirectory() const;
  // The source's name as typed, with "*" for each piece that was drawn at random.
  std::string NameWithoutDraws() const;
  // The same for a folder, as far as it shares those pieces.
  std::string HeldName(const std::string& typed) const;
  std::string UnitName() const;

  const SourceSpec& spec_;
  const std::string working_directory_;
  Naming naming_;
  bool has_line_tables_ = false;
  bool uses_working_directory_ = false;
  std::string name_without_draws_;
  std::vector<Folder> folders_;
  v1::Source message_;
  std::vector<std::string> include_folders_;
  std::vector<std::string> pre_includes_;
};

}  // namespace cubind
