#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/digest.h"
#include "base/os/file.h"

namespace cubind {

// The files in a shared folder, each named by a letter for its kind and a key. Any call may hang:
// see MountGuard. Copies share what they have learned of the folder.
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

  struct Terms {
    // What it makes is for this user alone. Otherwise it is as open as the folder itself.
    bool is_private = false;
    // Whether a secret or key vouches for the entries, whoever wrote their files.
    bool is_signed = false;
  };

  FolderFiles(std::string root, Terms terms) : root_(std::move(root)), terms_(terms) {}

  // Fails with FAILED_PRECONDITION if the folder is unsigned, and any user could have written that
  // file, or could if it were there.
  absl::Status CheckTrust(const Name& name) const;
  // False where files cannot be renamed or removed, as on Mountpoint for S3. Fails if the folder
  // cannot be written at all.
  absl::StatusOr<bool> CanMoveFiles() const;

  // Fails with NOT_FOUND if there is none, and DATA_LOSS if it is no file of at most `max_size`.
  absl::StatusOr<std::string> Read(const Name& name, uint64_t max_size, bool touch = false) const;
  // Readers see the old file or the new one, never a part. Where files cannot be moved, they may,
  // and it fails with ALREADY_EXISTS if they cannot be overwritten either.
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
  enum class Moving : char { kUntried, kWorks, kRefused };

  // An invalid one leaves the reason in errno.
  UniqueFd OpenShard(int shard) const;
  absl::Status WriteAndClose(int file, absl::string_view data) const;
  absl::Status WriteInPlace(const Name& name, absl::string_view data) const;
  std::string ShardPath(int shard) const;
  std::string PathOf(const Name& name) const;
  // Returns the mode for the files in it.
  absl::StatusOr<mode_t> MakeShard(const Name& name) const;
  absl::Status Failure(absl::string_view action) const;

  std::string root_;
  Terms terms_;
  std::shared_ptr<std::atomic<Moving>> moving_ = std::make_shared<std::atomic<Moving>>();
};

}  // namespace cubind
