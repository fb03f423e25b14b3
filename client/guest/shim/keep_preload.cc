// Keeps the shim in the programs that a process starts after it has set its own LD_PRELOAD, as
// entry scripts do for tcmalloc. A program whose environment names no run is left alone.
//
// exec may be called in a signal handler or after vfork. So nothing on the way to it allocates,
// locks or makes a system call.

#include <alloca.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "client/guest/shim/loader.h"
#include "client/wire/run.h"

namespace cubind::shim {
namespace {

using Words = char* const*;

// The shim's name starts so, as does that of the library that takes its place in a watched nvcc.
constexpr std::string_view kOwnLibraries = "libcubind-";

bool Sets(std::string_view variable, std::string_view name) {
  return variable.starts_with(name) && variable.substr(name.size()).starts_with('=');
}

// The loader takes the last of several. Empty if there is none.
std::string_view ValueIn(Words environment, std::string_view name) {
  std::string_view value;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (Sets(*environment, name)) value = *environment + name.size() + 1;
  }
  return value;
}

bool LacksShim(Words environment) {
  return ValueIn(environment, "LD_PRELOAD").find(kOwnLibraries) == std::string_view::npos &&
         !ValueIn(environment, kSocketVariable).empty();
}

// Calls `use` with a copy of the environment, on the stack, in which the list `name` has `item`.
auto WithItem(Words environment, std::string_view name, std::string_view item, const auto& use) {
  const std::string_view list = ValueIn(environment, name);
  if (list.find(item) != std::string_view::npos) return use(environment);
  char* const variable = static_cast<char*>(alloca(name.size() + list.size() + item.size() + 3));
  char* end = variable;
  for (const std::string_view part : {name, {"="}, list, {list.empty() ? "" : ":"}, item}) {
    end = std::ranges::copy(part, end).out;
  }
  *end = '\0';

  size_t count = 0;
  while (environment[count] != nullptr) ++count;
  char** const copy = static_cast<char**>(alloca((count + 2) * sizeof(char*)));
  char** const last = std::copy_if(environment, environment + count, copy,
                                   [&](const char* other) { return !Sets(other, name); });
  last[0] = variable;
  last[1] = nullptr;
  return use(copy);
}

// Calls `use` with the environment, into which the shim is put as `cubind run` does, if need be.
auto WithShim(Words environment, const auto& use) {
  if (!LacksShim(environment)) return use(environment);
  const std::string_view shim = PathOfShim();
  if (shim.find(' ') == std::string_view::npos) {
    return WithItem(environment, "LD_PRELOAD", shim, use);
  }
  const size_t slash = shim.rfind('/');
  return WithItem(environment, "LD_LIBRARY_PATH", shim.substr(0, slash), [&](Words with_folder) {
    return WithItem(with_folder, "LD_PRELOAD", shim.substr(slash + 1), use);
  });
}

template <typename Function>
Function* Next(const char* name) {
  return reinterpret_cast<Function*>(FindAfterShim(name));
}

#define CUBIND_NEXT(function) Next<decltype(function)>(#function)

// Calls `use` with the arguments of an execl. `rest` is left behind their end.
int WithArguments(const char* first, va_list& rest, const auto& use) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 0;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  char** const words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (size_t i = 1; i <= count; ++i) words[i] = va_arg(rest, char*);
  return use(words);
}

// system and popen take no environment, and other threads read the process's. So the shell is told.
std::string CommandWithShim(const char* command) {
  return WithShim(environ, [&](Words environment) {
    std::string line = "export";
    for (const std::string_view name : {"LD_PRELOAD", "LD_LIBRARY_PATH"}) {
      const std::string_view value = ValueIn(environment, name);
      if (value == ValueIn(environ, name)) continue;
      line.append(" ").append(name).append("='");
      for (const char& letter : value) {
        line.append(letter == '\'' ? R"('\'')" : std::string_view(&letter, 1));
      }
      line.append("'");
    }
    return line.append("; ").append(command);
  });
}

}  // namespace

// The C library's functions do not call each other by these names, so each has its wrapper.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, cert-dcl50-cpp)
#pragma GCC visibility push(default)
extern "C" {

int execve(const char* path, Words words, Words environment) noexcept {
  return WithShim(environment, [&](Words kept) { return CUBIND_NEXT(execve)(path, words, kept); });
}

int execvpe(const char* file, Words words, Words environment) noexcept {
  return WithShim(environment, [&](Words kept) { return CUBIND_NEXT(execvpe)(file, words, kept); });
}

int fexecve(int file, Words words, Words environment) noexcept {
  return WithShim(environment, [&](Words kept) { return CUBIND_NEXT(fexecve)(file, words, kept); });
}

// Before 2.34 the C library has none.
int execveat(int folder, const char* path, Words words, Words environment, int flags) noexcept {
  return WithShim(environment, [&](Words kept) {
    if (auto* next = CUBIND_NEXT(execveat)) return next(folder, path, words, kept, flags);
    return static_cast<int>(syscall(SYS_execveat, folder, path, words, kept, flags));
  });
}

int execv(const char* path, Words words) noexcept {
  return LacksShim(environ) ? execve(path, words, environ) : CUBIND_NEXT(execv)(path, words);
}

int execvp(const char* file, Words words) noexcept {
  return LacksShim(environ) ? execvpe(file, words, environ) : CUBIND_NEXT(execvp)(file, words);
}

int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(first, rest, [&](Words words) { return execv(path, words); });
  va_end(rest);
  return result;
}

int execlp(const char* file, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(first, rest, [&](Words words) { return execvp(file, words); });
  va_end(rest);
  return result;
}

int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(
      first, rest, [&](Words words) { return execve(path, words, va_arg(rest, Words)); });
  va_end(rest);
  return result;
}

int posix_spawn(pid_t* process, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, Words words, Words environment) {
  return WithShim(environment, [&](Words kept) {
    return CUBIND_NEXT(posix_spawn)(process, path, actions, attributes, words, kept);
  });
}

int posix_spawnp(pid_t* process, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, Words words, Words environment) {
  return WithShim(environment, [&](Words kept) {
    return CUBIND_NEXT(posix_spawnp)(process, file, actions, attributes, words, kept);
  });
}

int system(const char* command) {
  if (command == nullptr || !LacksShim(environ)) return CUBIND_NEXT(system)(command);
  return CUBIND_NEXT(system)(CommandWithShim(command).c_str());
}

FILE* popen(const char* command, const char* mode) {
  if (!LacksShim(environ)) return CUBIND_NEXT(popen)(command, mode);
  return CUBIND_NEXT(popen)(CommandWithShim(command).c_str(), mode);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name, cert-dcl50-cpp)

}  // namespace cubind::shim
