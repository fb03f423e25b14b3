#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/build_spec.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// A source as the server sees it, with virtual names for its folders, and the way back from them.
class MappedSource {
 public:
  enum class Naming {
    // Every folder gets a virtual name, but a relative one where the text plainly shows its name.
    kVirtual,
    kRelativeAsTyped,
    kReal,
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
  // Whether the code holds the virtual name of a folder that the user gave as a relative one.
  bool ShowsRelativeFolder(const v1::Output& code) const;

 private:
  struct Folder {
    std::string virtual_name;
    // Ends with '/', or is empty for the working directory.
    std::string spelling;
  };

  bool MayMap(absl::string_view spelling) const;
  // Returns the compiler's name for a folder. Both end with '/', unless empty.
  std::string Map(absl::string_view label, absl::string_view spelling);
  std::string MapFile(absl::string_view label, absl::string_view path);
  std::string Anchor(std::string path) const;

  const SourceSpec& spec_;
  const std::string working_directory_;
  Naming naming_;
  bool uses_working_directory_ = false;
  std::vector<Folder> folders_;
  v1::Source message_;
  std::vector<std::string> include_folders_;
  std::vector<std::string> pre_includes_;
};

}  // namespace cubind
