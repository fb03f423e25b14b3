// Has a Python process run python/sitecustomize.py, which undoes this. It is done here and not by
// `cubind run`, so that scripts can set and extend PYTHONPATH as before.

#include <cstdlib>
#include <string>
#include <string_view>

#include "client/dropin/shim/library.h"
#include "client/dropin/shim/this_run.h"

extern "C" __attribute__((weak, visibility("default"))) void Py_Initialize();

namespace cubind::dropin {
namespace {

__attribute__((constructor)) void ExtendPythonPath() {
  if (Py_Initialize == nullptr || !ThisRun::Get().helper) return;
  const std::string_view shim = LoadedObject::At(reinterpret_cast<void*>(ExtendPythonPath)).name;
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
}  // namespace cubind::dropin
