#include <unistd.h>

#include "base/os/install_paths.h"
#include "base/status.h"
#include "cli/commands.h"

namespace cubind::cli {

int Serve(const Arguments& arguments) {
  const absl::StatusOr<std::string> daemon = FindInstalledFile("libexec/cubind/cubind-daemon");
  if (!daemon.ok()) return Fail(daemon.status());
  std::vector<const char*> words = {daemon->c_str(), "serve"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  words.push_back(nullptr);
  execv(daemon->c_str(), const_cast<char* const*>(words.data()));
  return Fail(ErrnoStatus(absl::StatusCode::kUnavailable, "cannot run " + *daemon));
}

}  // namespace cubind::cli
