#pragma once

#include <sys/stat.h>

#include <cstdio>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/plain/files.h"
#include "base/plain/memory_folders.h"
#include "client/wire/work.h"

namespace cubind {

// What a compile found at a path of the disk, if only that nothing was there.
class Sighting {
 public:
  explicit Sighting(std::string path) : path_(std::move(path)), stamp_(StampOf(path_)) {}

  // As ReadWholeFile.
  std::optional<std::string> Read();
  bool StillHolds() const;

 private:
  // The type of what is there, and more of a regular file.
  using Stamp = std::pair<mode_t, FileStamp>;
  static Stamp StampOf(const std::string& path);
  bool WillStampShowEdits() const;

  std::string path_;
  Stamp stamp_;
  // Of what was read, if an edit might not show in the stamp.
  std::optional<size_t> hash_;
};

bool MentionsClock(std::string_view text);

// While it lives, NVRTC's look-ups on this thread come here. They find the source's folders in
// memory, and else go to the disk, where those outside the source's fixed folders are noted.
class WatchedDisk {
 public:
  // Any other caller of that NVRTC goes on seeing the plain disk.
  static void Attach(void* nvrtc);

  WatchedDisk(const SourceWork& source, std::string working_directory,
              const std::vector<std::string>& toolkit_folders);
  WatchedDisk(const WatchedDisk&) = delete;
  ~WatchedDisk();

  // Whether it is in one of the source's fixed folders or the toolkit's.
  bool IsFixed(const std::string& path) const;
  std::string Anchored(const std::string& path) const;

  // False if the compile went elsewhere, as under `cubind run`: each one looks at something.
  bool was_asked() const { return was_asked_; }
  // Whether it looked for a file that is not fixed.
  bool looked_at_own_files() const;
  bool read_only_fixed_files() const { return read_only_fixed_files_; }
  // Whether a header that it read mentions the macros of the date and time.
  bool met_clock() const { return met_clock_; }
  // The path of a header that is UTF-16, or "".
  const std::string& utf16_file() const { return utf16_file_; }
  std::vector<Sighting> TakeSightings();

 private:
  static int StatHook(const char* path, struct stat* info);
  static int VersionedStatHook(int version, const char* path, struct stat* info);
  static FILE* OpenHook(const char* path, const char* mode);
  static char* WorkingDirectoryHook(char* buffer, size_t size);

  bool IsIn(const std::vector<std::string>& folders, const std::string& path) const;
  int Stat(const std::string& path, struct stat& info);
  FILE* Open(const std::string& path);
  FILE* OpenText(const std::string& path, std::string_view text);

  const std::string working_directory_;
  MemoryFolders memory_;
  std::vector<std::string> fixed_folders_;
  std::vector<std::string> toolkit_folders_;
  // NVRTC stats these in every compile, only to know them if they are included.
  std::vector<std::string> routine_paths_;
  std::map<std::string, Sighting> sightings_;
  std::deque<std::string> texts_;
  std::string utf16_file_;
  bool was_asked_ = false;
  bool met_clock_ = false;
  bool read_only_fixed_files_ = true;
};

}  // namespace cubind
