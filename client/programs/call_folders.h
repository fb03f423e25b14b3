#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/programs/tool_frames.h"

namespace cubind::programs {

// The virtual names of a call's source, and of the tool itself.
inline constexpr absl::string_view kInputName = "/@input";
inline constexpr absl::string_view kProgramName = "/@program";

// The folders that one call names, each with a virtual name that is the same for another caller
// who has the same files elsewhere. The tool itself runs with the caller's own paths.
class CallFolders {
 public:
  enum class Use : uint8_t {
    kHeaders,
    // gcc opens a header there by its real path, if that is shorter.
    kSystemHeaders,
    // Programs find their own files from there, by either path.
    kPrograms,
  };

  struct Folder {
    // Each ends with '/', or is empty: `spelling` for the working directory, `real` if unused.
    std::string name;
    std::string spelling;
    std::string real;
    Use use = Use::kHeaders;
  };

  // One way to read a path: as a folder, and the rest.
  struct Reading {
    std::string VirtualPath() const { return folder->name + rest; }
    const std::string& prefix() const { return is_real ? folder->real : folder->spelling; }

    const Folder* folder = nullptr;
    bool is_real = false;
    std::string rest;
  };

  explicit CallFolders(const ToolCall& call) : call_(call) {}

  // Returns the folder's virtual name. One of the system's keeps its own, since compilers also
  // come to it by ways that do not depend on the call.
  std::string Add(absl::string_view label, absl::string_view spelling, Use use);
  // Adds the folder of a program, and its parent.
  std::string AddPrograms(absl::string_view label, absl::string_view spelling);
  void set_input(std::string input) { input_ = std::move(input); }

  const std::vector<Folder>& folders() const { return folders_; }
  const std::string& input() const { return input_; }

  // Every folder that the path is in, or is, the innermost first.
  std::vector<Reading> Readings(absl::string_view path) const;
  // This caller's spelling of a path, or nothing for a virtual name that this call lacks.
  std::optional<std::string> Spell(absl::string_view path, bool is_real = false) const;

  // Marks each of `paths` in a tool's messages or dependency file, so that InCallerTerms can put
  // another caller's there. `space` is how the text writes a space in a path.
  std::string InVirtualTerms(absl::string_view text, const std::vector<std::string>& paths,
                             absl::string_view space) const;
  std::string InCallerTerms(absl::string_view text, absl::string_view space) const;

 private:
  const ToolCall& call_;
  std::string input_;
  std::vector<Folder> folders_;
};

}  // namespace cubind::programs
