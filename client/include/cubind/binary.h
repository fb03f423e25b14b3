#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "cubind/export.h"

namespace cubind {
inline namespace abi1 {

enum class Format {
  // In a request: LTO-IR if the options ask for it, PTX for a compute_XX target, else a cubin.
  kDefault,
  kCubin,
  kPtx,
  kLtoIr,
};

enum class Origin {
  // A worker built it for this request.
  kCompiled,
  // This request shared another's job.
  kJoined,
  kCache,
  // The cache that the server shares with its replicas.
  kSharedCache,
  // Binary::Deserialize made it.
  kSaved,
  // This process built it, now or earlier, with no daemon.
  kInProcess,
  // A pack, as CUBIND_PACKS names them.
  kPack,
};

// "compiled", "joined", "cache", "shared_cache", "saved", "in_process" or "pack".
CUBIND_EXPORT const char* ToString(Origin origin);

// What a compile or link gave for one target. Immutable. Copies share the bytes.
class CUBIND_EXPORT Binary {
 public:
  Binary(const Binary&) = default;
  Binary& operator=(const Binary&) = default;

  // Such as "sm_90".
  const std::string& target() const;
  Format format() const;
  // The cubin, the LTO-IR or the text of the PTX.
  const std::string& data() const;
  // The same on a hit as on the miss that made the entry.
  const std::string& log() const;
  // The cache key, in hexadecimal. Empty for what was built in the process.
  const std::string& key() const;
  Origin origin() const;
  // The symbol of each name expression, by the expression as it was given.
  const std::map<std::string, std::string>& lowered_names() const;

  // Bytes to keep in a file or a program, from which Deserialize makes the binary again, in this
  // release and later ones. It needs no toolkit, and throws kInvalidArgument if they are damaged.
  std::string Serialize() const;
  static Binary Deserialize(std::string_view bytes);

 private:
  friend struct internal::Access;
  struct Impl;
  explicit Binary(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

}  // namespace abi1
}  // namespace cubind
