#include "cache/folder/folder_store.h"

#include <algorithm>
#include <exception>
#include <random>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"

namespace cubind {
namespace {

// No file has this letter.
constexpr char kNoFile = '-';
constexpr uint64_t kMaxValueSize = uint64_t{1} << 30;
// The folder is swept each time that this part of its limit has been written.
constexpr uint64_t kSweepsForOneTurnover = 32;
// Closing a file may send all of it, so a write gets a millisecond more for this many bytes.
constexpr uint64_t kSlowestBytesPerMs = 10'000;
constexpr uint64_t kMostExtraMs = 2'000;
// Long enough for the call that met a fault to end.
constexpr absl::Duration kComplaintLifetime = absl::Seconds(1);

// In whole blocks, as a quota counts.
uint64_t RoomFor(uint64_t size) { return (size / 4096 + 1) * 4096; }

uint64_t SweepInterval(uint64_t size_limit) { return size_limit / kSweepsForOneTurnover + 1; }

// A host that writes little before it ends must take its share of the sweeps too.
uint64_t RandomBelow(uint64_t bound) {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(0, bound - 1)(random);
}

// Only the files' times are compared, never one of them with this host's clock. What dead hosts
// left behind ages like the rest.
void Sweep(const FolderFiles& files, uint64_t size_limit) {
  std::vector<FolderFiles::Listed> all;
  uint64_t total = 0;
  for (int shard = 0; shard < FolderFiles::kShards; ++shard) {
    for (const FolderFiles::Listed& file : files.List(shard).value_or(decltype(all)())) {
      total += RoomFor(all.emplace_back(file).size);
    }
  }
  if (total <= size_limit / 10 * 9) return;
  std::ranges::sort(all, {}, &FolderFiles::Listed::modified_ns);
  for (const FolderFiles::Listed& file : all) {
    if (total <= size_limit / 10 * 8) break;
    if (files.Remove(file.name).ok()) total -= RoomFor(file.size);
  }
}

}  // namespace

FolderStore::FolderStore(FolderFiles files, uint64_t size_limit, MountGuard& guard)
    : files_(std::move(files)),
      size_limit_(size_limit),
      guard_(guard),
      written_(RandomBelow(SweepInterval(size_limit))) {}

absl::StatusOr<std::string> FolderStore::Get(Table table, const Digest& key) {
  return Read(table, key, /*touch=*/true);
}

absl::StatusOr<std::string> FolderStore::Peek(Table table, const Digest& key) {
  return Read(table, key, /*touch=*/false);
}

absl::StatusOr<std::string> FolderStore::Read(Table table, const Digest& key, bool touch) {
  absl::StatusOr<std::string> value =
      guard_.Run([files = files_, table, key, touch]() -> absl::StatusOr<std::string> {
        const FolderFiles::Name name{static_cast<char>(table), key};
        absl::StatusOr<std::string> data = files.Read(name, kMaxValueSize, touch);
        // An entry vouches for its blobs, and a list is only a hint.
        if (data.ok() && table == Table::kEntries) CUBIND_RETURN_IF_ERROR(files.CheckTrust(name));
        return data;
      });
  const bool is_missing = absl::IsNotFound(value.status());
  if (!value.ok() && !is_missing) ++failures_;
  // A damaged file mends itself.
  if (table == Table::kEntries && !is_missing && !absl::IsDataLoss(value.status())) {
    Complain(value.status());
  }
  return value;
}

void FolderStore::Touch(Table table, const Digest& key) {
  const auto touch = [files = files_, table, key] {
    files.Touch({static_cast<char>(table), key});
    return absl::OkStatus();
  };
  guard_.Run(touch).IgnoreError();
}

absl::Status FolderStore::Put(absl::Span<const Record> records) {
  std::vector<std::pair<FolderFiles::Name, std::string>> copies;
  uint64_t size = 0;
  for (const Record& record : records) {
    size += RoomFor(record.value.size());
    if (size > size_limit_ / 10 * 8 || record.value.size() > kMaxValueSize) {
      return absl::ResourceExhaustedError("it is too large for --shared-cache-size");
    }
    copies.emplace_back(FolderFiles::Name{static_cast<char>(record.table), record.key},
                        std::string(record.value));
  }
  absl::Status status = guard_.Run(
      [files = files_, copies = std::move(copies)] {
        // An entry that anyone could write is replaced, unless the fault lies in a folder.
        if (!copies.empty()) {
          CUBIND_RETURN_IF_ERROR(files.CheckTrust({kNoFile, copies.back().first.key}));
        }
        for (const auto& [name, value] : copies) CUBIND_RETURN_IF_ERROR(files.Replace(name, value));
        return absl::OkStatus();
      },
      MountGuard::kPatience +
          std::chrono::milliseconds(std::min(size / kSlowestBytesPerMs, kMostExtraMs)));
  if (!status.ok()) ++failures_;
  // A team may well let only its CI write, or mount a folder in which nothing is overwritten.
  const bool is_closed = absl::IsPermissionDenied(status) || absl::IsAlreadyExists(status);
  if (!is_closed) Complain(status);
  // Also after a failure, since a folder that has overrun its limit may have filled its disk.
  if (!is_closed && !absl::IsFailedPrecondition(status) && health().ok()) EvictAfter(size);
  return status;
}

void FolderStore::Complain(absl::Status status) {
  const absl::MutexLock lock(&mutex_);
  complaint_ = std::move(status);
  complaint_time_ = absl::Now();
}

absl::Status FolderStore::complaint() {
  CUBIND_RETURN_IF_ERROR(health());
  const absl::MutexLock lock(&mutex_);
  const bool is_fresh = absl::AbsDuration(absl::Now() - complaint_time_) < kComplaintLifetime;
  return is_fresh ? complaint_ : absl::OkStatus();
}

void FolderStore::EvictAfter(uint64_t written) {
  const uint64_t interval = SweepInterval(size_limit_);
  const uint64_t before = written_.fetch_add(written);
  if (before / interval == (before + written) / interval || ++*sweeps_ > 1) return;
  try {
    std::thread([files = files_, size_limit = size_limit_, sweeps = sweeps_] {
      try {
        for (int asked = *sweeps; asked > 0; asked = (*sweeps -= asked)) Sweep(files, size_limit);
      } catch (const std::bad_alloc&) {
        *sweeps = 0;
      }
    }).detach();
  } catch (const std::system_error&) {
    *sweeps_ = 0;
  }
}

absl::Status FolderStore::Check() {
  return guard_.Run([files = files_] {
    if (const absl::Status listed = files.List(0).status(); !listed.ok()) {
      return absl::UnavailableError(listed.message());
    }
    const FolderFiles::Name trial{'t', Digest()};
    CUBIND_RETURN_IF_ERROR(files.CheckTrust(trial));
    CUBIND_RETURN_IF_ERROR(files.Replace(trial, "trial"));
    return files.CanMoveFiles().value_or(true) ? files.Remove(trial) : absl::OkStatus();
  });
}

absl::StatusOr<std::vector<EntryUse>> FolderStore::ListEntries() {
  std::vector<EntryUse> entries;
  for (int shard = 0; shard < FolderFiles::kShards; ++shard) {
    CUBIND_ASSIGN_OR_RETURN(const std::vector<FolderFiles::Listed> listed,
                            guard_.Run([files = files_, shard] { return files.List(shard); }));
    for (const FolderFiles::Listed& file : listed) {
      if (file.name.kind != static_cast<char>(Table::kEntries)) continue;
      entries.push_back({.key = file.name.key, .last_use = absl::FromUnixNanos(file.modified_ns)});
    }
  }
  return entries;
}

absl::Status FolderStore::RemoveAll() {
  for (int shard = 0; shard < FolderFiles::kShards; ++shard) {
    CUBIND_ASSIGN_OR_RETURN(const std::vector<FolderFiles::Listed> listed,
                            guard_.Run([files = files_, shard] { return files.List(shard); }));
    for (const FolderFiles::Listed& file : listed) {
      CUBIND_RETURN_IF_ERROR(
          guard_.Run([files = files_, file] { return files.Remove(file.name); }));
    }
  }
  return absl::OkStatus();
}

absl::Status FolderStore::RemoveEntry(const Digest& key) {
  return guard_.Run([files = files_, key] {
    return files.Remove({static_cast<char>(Table::kEntries), key});
  });
}

}  // namespace cubind
