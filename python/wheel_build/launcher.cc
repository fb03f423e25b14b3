// The `cubind` that pip puts on the PATH. Starting Python only to find the real one would take
// longer than a hit.

#include <glob.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

// Runs the command of the one package that belongs to the folder. Returns if there is no such.
void RunPackageBeside(const char* folder, char** argv) {
  char escaped[2 * PATH_MAX] = {};
  char* end = escaped;
  for (const char* from = folder; *from != '\0'; *end++ = *from++) {
    if (std::strchr("\\*?[", *from) != nullptr) *end++ = '\\';
  }
  char pattern[3 * PATH_MAX];
  std::snprintf(pattern, sizeof pattern, "%s../lib/python3*/*-packages/cubind/bin/cubind", escaped);
  glob_t found{};
  char first[PATH_MAX];
  if (glob(pattern, 0, nullptr, &found) != 0 || realpath(found.gl_pathv[0], first) == nullptr)
    return;
  // conda has the link python3.1 beside python3.12.
  for (size_t i = 1; i < found.gl_pathc; ++i) {
    char other[PATH_MAX];
    if (realpath(found.gl_pathv[i], other) == nullptr || std::strcmp(first, other) != 0) return;
  }
  argv[0] = found.gl_pathv[0];
  execv(argv[0], argv);
}

}  // namespace

// The command may be a link into an environment, and there a link into uv's cache. So each link is
// followed by itself.
int main(int /*argc*/, char** argv) {
  char path[2 * PATH_MAX];
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::snprintf(path, PATH_MAX, "%s", reinterpret_cast<const char*>(getauxval(AT_EXECFN)));
  for (bool is_link = true; is_link && std::strlen(path) < PATH_MAX;) {
    char target[PATH_MAX] = {};
    is_link = readlink(path, target, sizeof target - 1) > 0;
    char* slash = std::strrchr(path, '/');
    char* name = slash == nullptr ? path : slash + 1;
    *name = '\0';
    RunPackageBeside(path, argv);
    // Where several Pythons share the prefix, or it is laid out otherwise, only pip's script knows.
    std::snprintf(name, PATH_MAX, "_cubind");
    argv[0] = path;
    execv(path, argv);
    std::snprintf(target[0] == '/' ? path : name, PATH_MAX, "%s", target);
  }
  std::fputs("cubind: cannot find the package of this command; try `python -m cubind`\n", stderr);
  return 125;
}
