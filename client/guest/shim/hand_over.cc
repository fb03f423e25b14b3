// In a tool that is served, gives the process to the runner before main. A tool is known by texts
// that it holds, so a large one may have any name. A small program costs no system call, unless it
// has the name and the arguments of a host compiler.

#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "client/guest/shim/host_calls.h"
#include "client/guest/shim/library.h"
#include "client/guest/shim/this_run.h"

namespace cubind::shim {
namespace {

using namespace std::string_view_literals;

// From the shim's folder. It is started as `cubind-run-tool TOOL REAL_PATH NAME ARGUMENT...`.
constexpr char kRunnerFromShim[] = "/../../libexec/cubind/cubind-run-tool";
constexpr size_t kSmallestTool = size_t{2} << 20;
// The title is among a tool's first constants. nvlink has ptxas's too, far behind.
constexpr size_t kSearchedSize = size_t{128} << 10;
// Each distribution's build of gcc has its constants in another order.
constexpr size_t kSearchedSizeOfHost = size_t{4} << 20;

bool IsLarge() {
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR));  // NOLINT
  size_t size = 0;
  for (size_t i = 0; segments != nullptr && i < getauxval(AT_PHNUM); ++i) {
    if (segments[i].p_type == PT_LOAD) size += segments[i].p_filesz;
  }
  return size >= kSmallestTool;
}

std::string ReadPiece(int fd, uint64_t offset, size_t size) {
  std::string piece(size, '\0');
  if (pread(fd, piece.data(), size, static_cast<off_t>(offset)) < 0) piece.assign(size, '\0');
  return piece;
}

std::string FirstConstants(int fd, size_t size) {
  Elf64_Ehdr file{};
  if (pread(fd, &file, sizeof file, 0) != sizeof file || file.e_shstrndx >= file.e_shnum) return "";
  const std::string table = ReadPiece(fd, file.e_shoff, file.e_shnum * sizeof(Elf64_Shdr));
  const auto section = [&](size_t index) {
    Elf64_Shdr header{};
    std::memcpy(&header, table.data() + index * sizeof header, sizeof header);
    return header;
  };
  const std::string names = ReadPiece(fd, section(file.e_shstrndx).sh_offset, 4096);
  for (size_t i = 0; i < file.e_shnum; ++i) {
    if (section(i).sh_name < names.size() && &names[section(i).sh_name] == ".rodata"sv) {
      return ReadPiece(fd, section(i).sh_offset, std::min(section(i).sh_size, size));
    }
  }
  return "";
}

const char* ThisTool(size_t searched_size) {
  const std::string constants =
      FirstConstants(UniqueFd(open("/proc/self/exe", O_RDONLY | O_CLOEXEC)).get(), searched_size);
  const auto has_all = [&](const auto&... texts) {
    return (... &&
            (memmem(constants.data(), constants.size(), texts, sizeof texts - 1) != nullptr));
  };
#define KNOWN_TOOL(name, ...) \
  if (has_all(__VA_ARGS__)) return #name;
#include "known_tools.inc"
  return nullptr;
}

void HandOver(int count, char** arguments) {
  const bool is_host_call =
      IsNamedAsHostCompiler(arguments[0]) && IsWorthLookingUp({arguments, arguments + count});
  if (!is_host_call && !IsLarge()) return;
  const char* tool = ThisTool(is_host_call ? kSearchedSizeOfHost : kSearchedSize);
  if (tool == nullptr || (tool == "host"sv && !is_host_call)) return;
  std::string program(PATH_MAX, '\0');
  if (readlink("/proc/self/exe", program.data(), program.size() - 1) <= 0) return;
  const std::string shim = PathOfShim();
  const std::string runner = shim.substr(0, shim.rfind('/')) + kRunnerFromShim;
  std::vector<const char*> words = {runner.c_str(), tool, program.c_str()};
  words.insert(words.end(), arguments, arguments + count + 1);
  execv(runner.c_str(), const_cast<char**>(words.data()));
}

// glibc gives a constructor the arguments of main.
__attribute__((constructor)) void OnLoadIntoTool(int count, char** arguments) {
  const int saved_errno = errno;
  if (count > 0 && ThisRun::Get().agent && std::getenv(kRealToolVariable) == nullptr) {
    HandOver(count, arguments);
  }
  errno = saved_errno;
}

}  // namespace
}  // namespace cubind::shim
