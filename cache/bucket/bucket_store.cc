#include "cache/bucket/bucket_store.h"

#include "base/status.h"

namespace cubind {
namespace {

// The daemon and its courier each hold a value in memory, and S3 takes 5 GB in one request.
constexpr size_t kMaxObjectSize = size_t{1000} << 20;
constexpr char kTrial = 't';

}  // namespace

absl::StatusOr<std::string> BucketStore::Get(Table table, const Digest& key) {
  return Read(static_cast<char>(table), key, BucketClient::Urgency::kAwaited);
}

absl::StatusOr<std::string> BucketStore::PeekInBackground(Table table, const Digest& key) {
  return Read(static_cast<char>(table), key, BucketClient::Urgency::kBackground);
}

absl::Status BucketStore::Put(absl::Span<const Record> records) {
  for (const Record& record : records) {
    CUBIND_RETURN_IF_ERROR(Write(static_cast<char>(record.table), record.key, record.value));
  }
  return absl::OkStatus();
}

absl::Status BucketStore::Check() {
  const absl::Status read = Read(kTrial, Digest(), BucketClient::Urgency::kBackground).status();
  if (!absl::IsNotFound(read)) CUBIND_RETURN_IF_ERROR(read);
  CUBIND_RETURN_IF_ERROR(Write(kTrial, Digest(), "trial"));
  return Read(kTrial, Digest(), BucketClient::Urgency::kBackground).ok() ? health() : complaint();
}

absl::Status BucketStore::RemoveEntry(const Digest& key) {
  const ObjectRequest request{"DELETE", client_.KeyOf(static_cast<char>(Table::kEntries), key)};
  const absl::Status status = client_.Run(request, BucketClient::Urgency::kBackground).status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<std::string> BucketStore::Read(char kind, const Digest& key,
                                              BucketClient::Urgency urgency) {
  CUBIND_ASSIGN_OR_RETURN(ObjectReply reply,
                          client_.Run({"GET", client_.KeyOf(kind, key)}, urgency));
  return std::move(reply.body);
}

absl::Status BucketStore::Write(char kind, const Digest& key, absl::string_view value) {
  if (value.size() > kMaxObjectSize)
    return absl::ResourceExhaustedError("it is too large to share");
  const ObjectRequest request{"PUT", client_.KeyOf(kind, key), {value.data(), value.size()}};
  return client_.Run(request, BucketClient::Urgency::kBackground).status();
}

}  // namespace cubind
