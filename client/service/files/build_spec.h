#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/blob.h"
#include "base/cuda/arch.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

class MemoryFolders;

// What a caller wants built, in its own real paths. cubind.proto describes the fields.

struct SourceSpec {
  struct Header {
    std::string name;
    Blob text;
  };

  std::string name;
  Blob text;
  std::vector<std::string> options;
  std::vector<Header> headers;
  std::vector<std::string> name_expressions;
  // Whether `name` is the file that `text` came from. Then "k.cu" and "/dir/k.cu" are one entry.
  bool is_file = false;
  bool strict = false;
};

struct FragmentSpec {
  std::string name;
  std::variant<SourceSpec, Blob> content;
};

struct LinkSpec {
  std::vector<FragmentSpec> fragments;
  std::vector<std::string> options;
  v1::Lto lto = v1::LTO_UNSPECIFIED;
};

struct BuildSpec {
  std::variant<SourceSpec, LinkSpec> work;
  std::vector<Arch> targets;
  v1::Format format = v1::FORMAT_UNSPECIFIED;
  bool all_outputs = false;
  bool keep_errors = false;
  // Nothing is built, and a miss has no results.
  bool is_lookup = false;
  // The pin in Settings applies when this has no pin and names no library.
  v1::ToolchainChoice toolchain;
  // What relative paths start from. Empty for this process's working directory.
  std::string working_directory;
  // Headers in the program's memory, which include folders name by MemoryFolders::PathOf. Or null.
  const MemoryFolders* memory_folders = nullptr;
  // Folders that will not change. A result that has no other header is not marked `may_change`.
  std::vector<std::string> fixed_folders;
  // The paths are another process's. One that leads through /proc/self fails with UNIMPLEMENTED.
  bool is_proxy = false;
  // The time zone of __DATE__ and __TIME__, if it is not this process's.
  std::optional<int32_t> utc_offset_seconds;
};

}  // namespace cubind
