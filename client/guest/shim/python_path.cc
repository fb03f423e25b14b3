// Has a Python process run python/sitecustomize.py, which undoes this. It is done here and not by
// `cubind run`, so that scripts can set and extend PYTHONPATH as before.

#include <cstdlib>
#include <string>
#include <string_view>

#include "client/guest/shim/loader.h"
#include "client/guest/shim/this_run.h"

extern "C" __attribute__((weak, visibility("default"))) void Py_Initialize();

namespace cubind::shim {
namespace {

// Whether Python's options have -I, -E or -S. With those it would never undo the change.
bool SkipsSitecustomize(int count, char** arguments) {
  for (int i = 1; i < count; ++i) {
    const std::string_view word = arguments[i];
    if (!word.starts_with('-') || word == "-" || word == "--") break;
    if (word.starts_with("--")) {
      if (word == "--check-hash-based-pycs") ++i;
      continue;
    }
    const size_t at = word.find_first_of("IEScmWX");
    if (at == std::string_view::npos) continue;
    if (word[at] == 'c' || word[at] == 'm') break;
    if (word[at] != 'W' && word[at] != 'X') return true;
    if (at + 1 == word.size()) ++i;  // Its value is the next word.
  }
  return false;
}

// glibc gives a constructor the arguments of main.
__attribute__((constructor)) void ExtendPythonPath(int count, char** arguments) {
  if (Py_Initialize == nullptr || !ThisRun::Get().agent) return;
  if (SkipsSitecustomize(count, arguments)) return;
  const std::string_view shim = PathOfShim();
  if (!shim.starts_with('/')) return;
  std::string path = std::string(shim.substr(0, shim.rfind('/'))) + "/python";
  const char* earlier = std::getenv("PYTHONPATH");
  if (earlier != nullptr && *earlier != '\0') {
    if (std::string_view(earlier).starts_with(path)) return;
    path.append(":").append(earlier);
  }
  setenv("PYTHONPATH", path.c_str(), 1);
}

}  // namespace
}  // namespace cubind::shim
