#include "cache/local/baked_store.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/status.h"
#include "cache/local/local_store.h"

namespace cubind {
namespace {

// Only the sizes of its buffers follow from this.
constexpr uint64_t kNominalSize = uint64_t{256} << 20;

}  // namespace

bool BakedStore::IsCacheFolder(const std::string& folder) {
  return access((folder + "/db/CURRENT").c_str(), F_OK) == 0 || errno == EACCES;
}

absl::StatusOr<std::unique_ptr<BakedStore>> BakedStore::Open(const std::string& folder) {
  const auto start = std::chrono::steady_clock::now();
  CUBIND_RETURN_IF_ERROR(LocalStore::CheckNotNewer(folder));
  std::unique_ptr<BakedStore> store(new BakedStore(folder));
  const std::string& path = store->database_path_;
  store->stamps_.emplace_back(path, FileStamp::OfPath(path));
  std::error_code error;
  for (std::filesystem::directory_iterator file(path, error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().extension() != ".log") continue;
    store->stamps_.emplace_back(file->path(), FileStamp::OfPath(file->path()));
  }
  auto database = Database::Open(path, kNominalSize, /*is_read_only=*/true);
  if (!database.ok()) {
    const bool is_closed = access((path + "/CURRENT").c_str(), R_OK) != 0 && errno == EACCES;
    return absl::UnavailableError(absl::StrCat(
        "cannot read the cache in ", folder, ": ",
        is_closed ? "it is closed to this user; its owner can open it with chmod -R a+rX"
                  : database.status().message()));
  }
  store->database_ = *std::move(database);
  store->fresh_until_ = start + 10 * (std::chrono::steady_clock::now() - start);
  return store;
}

absl::StatusOr<std::string> BakedStore::Get(Table table, const Digest& key) {
  return database_->Get(table, key);
}

absl::Status BakedStore::Put(absl::Span<const Record> /*records*/) {
  return absl::FailedPreconditionError("it is only read");
}

void BakedStore::Touch(Table table, const Digest& key) {
  if (table == Table::kEntries) uses_.Add(key);
}

absl::StatusOr<std::vector<EntryUse>> BakedStore::ListEntries() {
  CUBIND_ASSIGN_OR_RETURN(std::vector<EntryUse> entries, database_->ListEntries());
  uses_.AddTo(entries);
  return entries;
}

bool BakedStore::IsOutdated() const {
  return std::chrono::steady_clock::now() > fresh_until_ &&
         std::ranges::any_of(stamps_, [](const auto& file) {
           return FileStamp::OfPath(file.first) != file.second;
         });
}

}  // namespace cubind
