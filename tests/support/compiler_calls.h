#pragma once

#include <map>
#include <string>
#include <vector>

// Calls of NVRTC and nvJitLink in this process, on the real disk. The libraries keep some options
// for the life of a process, so tests use direct.h, which makes each call in a fresh one.
// It uses nothing of cubind's, so that the oracle starts quickly and shares no fault with it.

namespace cubind::test {

struct CompilerCall {
  // The library, then those that it opens by name.
  std::vector<std::string> libraries;
  std::vector<std::string> options;
  // Of a compile: the source, then each header. Of a link: each input.
  std::vector<std::string> names;
  std::vector<std::string> texts;
  std::vector<std::string> name_expressions;
  // Of a link: each input's nvJitLinkInputType, in decimal. Empty for a compile.
  std::vector<std::string> input_types;
};

struct DirectResult {
  bool succeeded = false;
  // Up to its first NUL. For a link, the error log.
  std::string log;
  // As many bytes as the library says that its log has. For a link, of the information log.
  std::string whole_log;
  std::string cubin;
  std::string ptx;
  std::string ltoir;
  std::map<std::string, std::string> lowered_names;
};

DirectResult MakeCall(const CompilerCall& call);

// For the way to the oracle's process and back.
std::string Pack(const CompilerCall& call);
std::string Pack(const DirectResult& result);
CompilerCall UnpackCall(const std::string& bytes);
DirectResult UnpackResult(const std::string& bytes);

}  // namespace cubind::test
