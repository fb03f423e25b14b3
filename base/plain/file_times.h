#pragma once

#include <sys/stat.h>

// When a file's times may stand for its content.
namespace cubind {

// As fstat, but a network file system asks its server. With a descriptor that was opened just now,
// that is the file as a compiler would find it, whatever stat of its path still says.
bool FreshStatus(int fd, struct stat& info);

// What will show the next edit of a file.
enum class EditsShow {
  kInStat,
  // The mount may cache names and attributes.
  kInFreshStatus,
  // The file lives in memory, where a write through a mapping moves no time.
  kNowhere,
};

// Call it before the file is read. Only the first write to a mapped page moves a file's times, so
// this has such pages written out, which makes the next write a first one again.
EditsShow ExposeEdits(int fd);

}  // namespace cubind
