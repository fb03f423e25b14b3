#pragma once

#include <sys/stat.h>

#include <string>

namespace cubind {

// A shared library's file, copied into memory. The loader takes it for another library, so it can
// be loaded and unloaded whatever the program does with the original.
class LibraryCopy {
 public:
  // Throws kFailedPrecondition.
  explicit LibraryCopy(const std::string& original);
  LibraryCopy(const LibraryCopy&) = delete;
  ~LibraryCopy();

  // For dlopen.
  std::string path() const;
  // False once the program has closed the descriptor, as one that becomes a daemon does.
  bool IsOpen() const;

 private:
  bool Fill(int original);
  bool Rename() const;

  int fd_ = -1;
  struct stat identity_ {};
};

}  // namespace cubind
