#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/os/file.h"
#include "base/os/parked_file.h"
#include "cache/pack/pack_format.h"
#include "cache/store.h"
#include "cache/use_counts.h"

namespace cubind {

// Serves a pack in place. Opening it and finding a value each take a few small reads, whatever its
// size. It is not mapped, so a file that is cut short meanwhile kills nobody.
class PackStore : public Store {
 public:
  // Fails with INVALID_ARGUMENT if the file is no pack, DATA_LOSS if it is damaged or cut, and
  // FAILED_PRECONDITION if its format is newer. Messages call it `name`.
  static absl::StatusOr<std::unique_ptr<PackStore>> Open(UniqueFd file, std::string name);
  // Judges a file by its first bytes alone.
  static absl::Status CheckHeader(absl::string_view start, absl::string_view name);

  absl::StatusOr<std::string> Get(Table table, const Digest& key) override;
  absl::Status Put(absl::Span<const Record> records) override;
  void Touch(Table table, const Digest& key) override;
  std::optional<uint64_t> version() const override { return 0; }
  // Reads the whole file.
  absl::Status Check() override;
  // Leaves out what a damaged part of the index had.
  absl::StatusOr<std::vector<EntryUse>> ListEntries() override;

  // Stops at the first error.
  absl::Status ForEach(Table table, absl::FunctionRef<absl::Status(const Record&)> visit);
  uint64_t size() const { return size_; }
  uint64_t records() const { return footer_.rows; }

 private:
  PackStore(UniqueFd file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  absl::Status Read(uint64_t offset, void* data, uint64_t size) const;
  absl::StatusOr<std::vector<pack::Row>> RowsOf(uint64_t bucket_number) const;
  absl::StatusOr<std::string> ValueOf(const pack::Row& row) const;
  absl::Status Damage(absl::string_view what) const;

  // Only one of the two is set.
  UniqueFd file_;
  std::optional<ParkedFile> parked_;
  const std::string name_;
  uint64_t size_ = 0;
  pack::Footer footer_;
  UseCounts uses_;
};

}  // namespace cubind
