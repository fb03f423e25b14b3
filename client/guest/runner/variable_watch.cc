// Allocators call getenv while they start, so nothing here may allocate or take a lock.

#include "client/guest/runner/step_preload.h"

#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace cubind::runner {
namespace {

constexpr size_t kMaxName = 1024;

void Tell(char letter, const char* name) {
  const size_t size = std::strlen(name);
  if (size > kMaxName) return Tell(kHoldsEnvironment, "");
  char path[sizeof kWatchPrefix + kMaxName + 1];
  std::memcpy(path, kWatchPrefix, sizeof kWatchPrefix);
  path[sizeof kWatchPrefix - 1] = letter;
  std::memcpy(path + sizeof kWatchPrefix, name, size + 1);
  const int saved_errno = errno;
  syscall(SYS_faccessat, AT_FDCWD, path, F_OK);
  errno = saved_errno;
}

// The names of the symbols that the program itself takes from libraries, or gives them.
struct SymbolNames {
  bool Has(const char* name) const {
    return memmem(start, size, name, std::strlen(name) + 1) != nullptr;
  }

  const char* start = "";
  size_t size = 0;
};

int ReadSymbolNames(dl_phdr_info* program, size_t /*size*/, void* result) {
  auto& names = *static_cast<SymbolNames*>(result);
  for (int i = 0; i < program->dlpi_phnum; ++i) {
    if (program->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    // NOLINTBEGIN(performance-no-int-to-ptr)
    const auto* entry =
        reinterpret_cast<const ElfW(Dyn)*>(program->dlpi_addr + program->dlpi_phdr[i].p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_STRSZ) names.size = entry->d_un.d_val;
      if (entry->d_tag != DT_STRTAB) continue;
      // The loader has made it an address, unless the segment cannot be written.
      const ElfW(Addr) table = entry->d_un.d_ptr;
      names.start = reinterpret_cast<const char*>(
          table < program->dlpi_addr ? table + program->dlpi_addr : table);
    }
    // NOLINTEND(performance-no-int-to-ptr)
  }
  return 1;  // The program comes first.
}

// A wrapper that has no use for getenv may have taken its variables from main's third argument.
__attribute__((constructor)) void OnLoad() {
  SymbolNames names;
  dl_iterate_phdr(ReadSymbolNames, &names);
  bool holds_all = !names.Has("getenv") && (names.Has("execv") || names.Has("execvp") ||
                                            names.Has("system") || names.Has("popen"));
  const char* const ways[] = {"environ", "execve",      "execvpe",
                              "execle",  "posix_spawn", "posix_spawnp"};
  for (const char* way : ways) holds_all |= names.Has(way);
  Tell(holds_all ? kHoldsEnvironment : kUsesGetenvAlone, "");
}

}  // namespace
}  // namespace cubind::runner

extern "C" __attribute__((visibility("default"))) char* getenv(const char* name) noexcept {
  cubind::runner::Tell(cubind::runner::kAsksFor, name);
  const size_t size = std::strlen(name);
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (std::strncmp(*variable, name, size) == 0 && (*variable)[size] == '=') {
      return *variable + size + 1;
    }
  }
  return nullptr;
}

// A watched job can gain no privileges.
extern "C" __attribute__((visibility("default"), alias("getenv"))) char* secure_getenv(
    const char* name) noexcept;
