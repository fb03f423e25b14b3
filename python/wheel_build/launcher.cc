// The `cubind` that pip puts on the PATH. Starting Python only to find the real one would take
// longer than a hit.

#include <glob.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>

int main(int /*argc*/, char** argv) {
  char folder[PATH_MAX] = {};
  if (readlink("/proc/self/exe", folder, sizeof folder - 1) <= 0) {
    std::perror("cubind: cannot read /proc/self/exe");
    return 125;
  }
  *std::strrchr(folder, '/') = '\0';

  char escaped[2 * PATH_MAX] = {};
  for (char *from = folder, *to = escaped; *from != '\0'; *to++ = *from++) {
    if (std::strchr("\\*?[", *from) != nullptr) *to++ = '\\';
  }
  char path[3 * PATH_MAX];
  std::snprintf(path, sizeof path, "%s/../lib/python3*/*-packages/cubind/bin/cubind", escaped);
  glob_t found{};
  const bool is_clear = glob(path, 0, nullptr, &found) == 0 && found.gl_pathc == 1;
  // Where several Pythons share the prefix, or it is laid out otherwise, only pip's script knows.
  std::snprintf(path, sizeof path, "%s/_cubind", folder);
  argv[0] = is_clear ? found.gl_pathv[0] : path;
  execv(argv[0], argv);
  std::perror(argv[0]);
  return 125;
}
