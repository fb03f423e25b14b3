#pragma once

#include <string>

#include "cache/bucket/bucket_client.h"
#include "cache/store.h"

namespace cubind {

// The store that hosts share through a bucket: an object for each record. It lists and evicts
// nothing, which the bucket's lifecycle rules do.
class BucketStore : public Store {
 public:
  // `client` must outlive this.
  explicit BucketStore(BucketClient& client) : client_(client) {}

  absl::StatusOr<std::string> Get(Table table, const Digest& key) override;
  absl::StatusOr<std::string> PeekInBackground(Table table, const Digest& key) override;
  absl::Status Put(absl::Span<const Record> records) override;
  absl::Status health() override { return client_.health(); }
  absl::Status complaint() override { return client_.complaint(); }
  uint64_t failures() const override { return client_.failures(); }

  // Fails with PERMISSION_DENIED if the bucket can be read but not written.
  absl::Status Check() override;
  absl::Status RemoveEntry(const Digest& key) override;

 private:
  absl::StatusOr<std::string> Read(char kind, const Digest& key, BucketClient::Urgency urgency);
  absl::Status Write(char kind, const Digest& key, absl::string_view value);

  BucketClient& client_;
};

}  // namespace cubind
