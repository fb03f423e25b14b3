#include "cache/valkey/valkey_store.h"

#include <algorithm>
#include <vector>

#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kPieceSize = size_t{512} << 10;
constexpr size_t kMaxPieces = 2048;
constexpr int64_t kLifetimeSeconds = int64_t{30} * 24 * 3600;
// A piece starts with one of these.
constexpr char kMoreFollow = '+';
constexpr char kLast = '.';

std::string PieceKey(Table table, const Digest& key, size_t piece) {
  const std::string name = ValkeyKey(std::string(1, static_cast<char>(table)), key);
  return piece == 0 ? name : absl::StrCat(name, ":", piece);
}

}  // namespace

std::string ValkeyKey(absl::string_view kind, const Digest& key) {
  return absl::StrCat("cubind:1:", kind, ":", key.Hex());
}

absl::StatusOr<std::string> ValkeyStore::Get(Table table, const Digest& key) {
  std::string value;
  for (size_t i = 0; i < kMaxPieces; ++i) {
    // Unlike GET, this brings no more than a piece, whatever someone has put there.
    CUBIND_ASSIGN_OR_RETURN(
        const std::vector<ValkeyReply> replies,
        client_.Run({{"GETRANGE", PieceKey(table, key, i), "0", absl::StrCat(kPieceSize)}}));
    const std::string& piece = replies[0].text;
    if (piece.empty()) return absl::NotFoundError("");
    value.append(piece, 1);
    if (piece[0] == kLast) return value;
    if (piece[0] != kMoreFollow || piece.size() != 1 + kPieceSize) break;
  }
  return absl::DataLossError("a piece of the value is damaged");
}

absl::Status ValkeyStore::Put(absl::Span<const Record> records) {
  for (const Record& record : records) {
    const size_t pieces = std::max<size_t>((record.value.size() + kPieceSize - 1) / kPieceSize, 1);
    if (pieces > kMaxPieces) return absl::ResourceExhaustedError("it is too large to share");
    // The first piece goes last, so that a reader who finds it finds them all. Each waits for its
    // reply, so that nothing is stored after a piece that was refused.
    for (size_t i = pieces; i-- > 0;) {
      std::string piece(1, i + 1 == pieces ? kLast : kMoreFollow);
      absl::StrAppend(&piece, record.value.substr(i * kPieceSize, kPieceSize));
      const ValkeyCommand command = {"SET", PieceKey(record.table, record.key, i), std::move(piece),
                                     "EX", absl::StrCat(kLifetimeSeconds)};
      CUBIND_RETURN_IF_ERROR(client_.Run({&command, 1}).status());
    }
  }
  return absl::OkStatus();
}

// Its other pieces are out of reach without the first, and expire.
absl::Status ValkeyStore::RemoveEntry(const Digest& key) {
  const ValkeyCommand command = {"DEL", PieceKey(Table::kEntries, key, 0)};
  return client_.Run({&command, 1}).status();
}

}  // namespace cubind
