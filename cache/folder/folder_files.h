#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/digest.h"

namespace cubind {

// The files in a shared folder, each named by a letter for its kind and a key. What it makes is as
// open to others as the folder itself. Any call may hang: see MountGuard.
class FolderFiles {
 public:
  static constexpr int kShards = 256;

  struct Name {
    char kind = 0;
    Digest key;
  };
  struct Listed {
    Name name;
    uint64_t size = 0;
    int64_t modified_ns = 0;
  };

  explicit FolderFiles(std::string root) : root_(std::move(root)) {}

  // Fails with NOT_FOUND if there is none, and DATA_LOSS if it is no file of at most `max_size`.
  absl::StatusOr<std::string> Read(const Name& name, uint64_t max_size, bool touch = false) const;
  // Readers see the old file or the new one, never a part.
  absl::Status Replace(const Name& name, absl::string_view data) const;
  // Fails with ALREADY_EXISTS if there is one. Readers may see it empty at first.
  absl::Status Create(const Name& name, absl::string_view data) const;
  absl::Status Rename(const Name& from, const Name& to) const;
  // Succeeds if there is none.
  absl::Status Remove(const Name& name) const;
  void Touch(const Name& name) const;
  // Those whose key starts with that byte. Files that are not named as ours are left out.
  absl::StatusOr<std::vector<Listed>> List(int shard) const;

  const std::string& root() const { return root_; }

 private:
  std::string ShardPath(int shard) const;
  std::string PathOf(const Name& name) const;
  // Returns the mode for the files in it.
  absl::StatusOr<mode_t> MakeShard(const Name& name) const;
  absl::Status Failure(absl::string_view action) const;

  std::string root_;
};

}  // namespace cubind
