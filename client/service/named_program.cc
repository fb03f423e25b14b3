#include "client/service/named_program.h"

#include <unistd.h>

#include <atomic>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/digest.h"
#include "base/os/file.h"

namespace cubind {
namespace {

constinit std::atomic<pid_t> named_program = 0;
constinit std::atomic<bool> will_flush = false;
constinit std::atomic<bool> has_used_shared_tier = false;

// Its name is that of the interpreter with the script or module. Arguments could be secrets, so
// both leave as digests.
v1::Program DescribeProgram() {
  const std::string line =
      ReadFile(absl::StrCat("/proc/", NamedProgram(), "/cmdline")).value_or("");
  Hasher name;
  int count = 0;
  for (const absl::string_view word : absl::StrSplit(line, '\0', absl::SkipEmpty())) {
    if (word.front() != '-' && ++count <= 2) name.Field("word", FileNameOf(word));
  }
  v1::Program program;
  program.set_command(Digest::Of(line).bytes());
  program.set_name(name.Finish().bytes());
  return program;
}

}  // namespace

void NameClientAfter(pid_t program) { named_program = program; }

pid_t NamedProgram() { return named_program != 0 ? named_program.load() : getpid(); }

void NameProgramIn(v1::BuildRequest& request) {
  if (named_program == 0) return;
  static const auto& program = *new v1::Program(DescribeProgram());
  *request.mutable_program() = program;
  request.mutable_program()->set_flushes(will_flush);
}

void PromiseToFlush() { will_flush = true; }

bool EndPromiseToFlush() { return will_flush.exchange(false) && has_used_shared_tier; }

void NoteSharedTierUsed() { has_used_shared_tier = true; }

}  // namespace cubind
