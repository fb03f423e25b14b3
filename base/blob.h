#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "base/digest.h"

namespace cubind {

// Immutable bytes and their digest. Copies share the bytes.
class Blob {
 public:
  Blob() : digest_(Digest::Of("")) {}

  explicit Blob(std::string data)
      : owner_(std::make_shared<const std::string>(std::move(data))),
        data_(*owner_),
        digest_(Digest::Of(data_)) {}

  // For bytes whose digest is already known.
  Blob(std::string data, const Digest& digest)
      : owner_(std::make_shared<const std::string>(std::move(data))),
        data_(*owner_),
        digest_(digest) {}

  // For bytes that outlive every copy, and whose digest is already known.
  static Blob Borrow(absl::string_view data, const Digest& digest) { return {data, digest}; }

  absl::string_view data() const { return data_; }
  size_t size() const { return data_.size(); }
  const Digest& digest() const { return digest_; }

 private:
  Blob(absl::string_view data, const Digest& digest) : data_(data), digest_(digest) {}

  std::shared_ptr<const std::string> owner_;
  absl::string_view data_;
  Digest digest_;
};

}  // namespace cubind
