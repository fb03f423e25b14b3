#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/wire/tool_messages.h"

namespace cubind::agent {

// The virtual names of a call's source, and of the tool itself.
inline constexpr absl::string_view kInputName = "/@input";
inline constexpr absl::string_view kProgramName = "/@program";

// The labels of a call's paths, beside those of its folders.
inline constexpr char kRealInputLabel[] = "source file";
inline constexpr char kFileNameLabel[] = "file name";
inline constexpr char kOutputLabel[] = "output";
inline constexpr char kOutputNameLabel[] = "output's name";
inline constexpr char kWorkingDirectoryLabel[] = "working directory";
inline constexpr char kPwdLabel[] = "PWD";

bool IsInFileName(char c);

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
    std::string label() const { return name.substr(2, name.size() - 3); }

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

  CallFolders(const ToolCall& call, std::string input, std::string output)
      : call_(call), input_(std::move(input)), output_(std::move(output)) {}

  // Returns the folder's virtual name. One of the system's keeps its own, since compilers also
  // come to it by ways that do not depend on the call. So does one that a shell would rewrite.
  std::string Add(absl::string_view label, absl::string_view spelling, Use use);
  // Adds the folder of a program, and its parent.
  std::string AddPrograms(absl::string_view label, absl::string_view spelling);

  const std::vector<Folder>& folders() const { return folders_; }
  const std::string& input() const { return input_; }
  const std::string& output() const { return output_; }

  // The path that a label stands for in this call, as a result could hold it.
  std::optional<std::string> NameOf(absl::string_view label) const;
  // The label of a folder's real path.
  static std::string RealLabel(absl::string_view label);
  // The label of the same path without its random names.
  static std::string LenientLabel(absl::string_view label);

  // Every folder that the path is in, or is, the innermost first.
  std::vector<Reading> Readings(absl::string_view path) const;
  // This caller's spelling of a path, or nothing for a virtual name that this call lacks.
  std::optional<std::string> Spell(absl::string_view path, bool is_real = false) const;

  // Marks each of `paths` in a tool's messages or dependency file, so that InCallerTerms can put
  // another caller's there. `space` is how the text writes a space in a path.
  std::string InVirtualTerms(absl::string_view text, const std::vector<std::string>& paths,
                             absl::string_view space) const;
  std::string InCallerTerms(absl::string_view text, absl::string_view space) const;
  // What every caller gets alike of such a text.
  static std::string WithoutMarkedPaths(absl::string_view text);

 private:
  const ToolCall& call_;
  const std::string input_;
  const std::string output_;
  std::vector<Folder> folders_;
};

}  // namespace cubind::agent
