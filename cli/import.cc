#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <iostream>

#include "base/os/file.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/progress.h"
#include "client/service/connection.h"

namespace cubind::cli {
namespace {

absl::Status CannotRead(const std::string& path) {
  return ErrnoStatus(absl::StatusCode::kInvalidArgument, "cannot read " + Printable(path));
}

absl::StatusOr<std::string> ReadPiece(int file, const std::string& path) {
  std::string piece(size_t{1} << 20, '\0');
  size_t size = 0;
  while (size < piece.size()) {
    const ssize_t count = read(file, piece.data() + size, piece.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return CannotRead(path);
    if (count > 0) size += count;
  }
  piece.resize(size);
  return piece;
}

}  // namespace

int Import(const Arguments& arguments) {
  CommandLine line("import",
                   "Copy a pack's entries into the cache. Whoever wrote the pack can run code on "
                   "your GPU.");
  std::string path;
  line.Add("FILE", "", path, "A pack of `cubind export`, or - for standard input");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  const UniqueFd file(path == "-" ? dup(STDIN_FILENO)
                                  : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  struct stat info {};
  if (!file.valid() || fstat(file.get(), &info) != 0) return Fail(CannotRead(path));
  v1::ImportRequest start;
  start.set_name(path == "-" ? "on standard input" : path);
  start.set_size(S_ISREG(info.st_mode) ? info.st_size : 0);
  if (S_ISREG(info.st_mode) && path != "-" && line.settings().server.empty()) {
    start.set_path(RealPath(path).value_or(""));
    start.set_device(info.st_dev);
    start.set_inode(info.st_ino);
  }
  uint64_t position = 0;
  const auto source = [&](uint64_t offset) -> absl::StatusOr<std::string> {
    if (offset != position && lseek(file.get(), 0, SEEK_SET) != 0) {
      return absl::AbortedError("the server went away in the middle of the pack");
    }
    CUBIND_ASSIGN_OR_RETURN(std::string piece, ReadPiece(file.get(), path));
    position = offset + piece.size();
    return piece;
  };
  const absl::StatusOr<v1::ImportResponse> counts = [&] {
    const Progress progress("importing");
    return Connection(line.settings()).Import(start, source);
  }();
  if (!counts.ok()) return Fail(counts.status());
  std::cout << "Entries imported: " << counts->entries() << " (" << counts->known_entries()
            << " of them already there)\n";
  return kDone;
}

}  // namespace cubind::cli
