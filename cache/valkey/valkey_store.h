#pragma once

#include <string>

#include "cache/store.h"
#include "cache/valkey/valkey_client.h"

namespace cubind {

// The name in Valkey of a record of that kind.
std::string ValkeyKey(absl::string_view kind, const Digest& key);

// The store that replicas share. A value is kept in pieces, since a large one would stall the
// server. Each expires, since the server evicts nothing unless it is told to.
class ValkeyStore : public Store {
 public:
  explicit ValkeyStore(ValkeyClient& client) : client_(client) {}

  absl::StatusOr<std::string> Get(Table table, const Digest& key) override;
  absl::Status Put(absl::Span<const Record> records) override;
  absl::Status RemoveEntry(const Digest& key) override;
  absl::Status health() override { return client_.health(); }
  uint64_t failures() const override { return client_.failures(); }

 private:
  ValkeyClient& client_;
};

}  // namespace cubind
