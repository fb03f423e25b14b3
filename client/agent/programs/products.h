#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/wire/tool_messages.h"

namespace cubind::agent {

// The id that nvcc gives a unit, and makes the names of its anonymous namespaces and static symbols
// from. It has a hash of the source's real path, the file's name, and then either the first
// external symbol or a random number.
struct ModuleId {
  // How far it gets in the result.
  enum class Reach : uint8_t {
    kInside,      // At most into names that nothing outside the unit sees.
    kKernelName,  // Into a name that a program can ask for.
    kLink,        // Into a name that a link could find twice.
  };

  Reach reach = Reach::kInside;
  bool is_random = false;
};

// What a run's code holds, as far as the code and the files that it was made from show that.
struct Products {
  // `preprocessed` is for a tool that leaves no such text by itself.
  static Products Of(const ToolReport& report, bool is_object, absl::string_view preprocessed = "");

  // Whether the text has a string in the form of __TIMESTAMP__, or of __DATE__ or __TIME__.
  bool HasTimestamp() const;
  bool HasDateOrTime() const;

  // Every piece in which a path could stand as plain text.
  std::vector<absl::string_view> Texts() const;

  // The strings of the preprocessed source, each on a line. A compiler can take one apart, as when
  // it copies __FILE__ eight bytes at a time, so the code alone is not enough.
  std::string literals;
  // PTX spells its strings as numbers.
  std::string ptx_data;
  std::vector<absl::string_view> code;

  bool has_preprocessed_text = false;
  // The user's own text asks the compiler for a file's name, and no string shows that.
  bool asks_for_file_name = false;
  // Some of the code cannot be searched, as with LTO-IR.
  bool is_opaque = false;
  bool has_line_tables = false;
  bool has_debug_information = false;
  // Two copies of the object could not be linked, whatever their ids.
  bool has_strong_symbol = false;
  ModuleId id;
};

}  // namespace cubind::agent
