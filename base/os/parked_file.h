#pragma once

#include <optional>

#include "base/os/file.h"

namespace cubind {

// An open file that has no descriptor between its uses. A child closes every descriptor that it
// inherits, and FUSE makes that wait for its server: with a file open on a mount that hangs, this
// process could start no other. Thread-safe.
class ParkedFile {
 public:
  static std::optional<ParkedFile> Of(const UniqueFd& file);

  // An invalid one leaves the reason in errno.
  UniqueFd Borrow() const;

 private:
  explicit ParkedFile(UniqueFd socket) : socket_(std::move(socket)) {}

  // The file is in a message that is only ever peeked at.
  UniqueFd socket_;
};

}  // namespace cubind
