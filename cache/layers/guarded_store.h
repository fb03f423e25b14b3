#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/os/mount_guard.h"
#include "cache/store.h"

namespace cubind {

// A store that is only read, at a path that may be on a mount that hangs. Its Touch and `version`
// must look at no file.
class GuardedStore : public Store {
 public:
  GuardedStore(std::shared_ptr<Store> store, std::string path, std::shared_ptr<MountGuard> guard)
      : store_(std::move(store)), path_(std::move(path)), guard_(std::move(guard)) {}

  absl::StatusOr<std::string> Get(Table table, const Digest& key) override {
    return guard_->RunAt(path_, [store = store_, table, key] { return store->Get(table, key); });
  }
  absl::Status Check() override {
    return guard_->RunAt(path_, [store = store_] { return store->Check(); });
  }
  absl::StatusOr<std::vector<EntryUse>> ListEntries() override {
    return guard_->RunAt(path_, [store = store_] { return store->ListEntries(); });
  }
  absl::Status health() override { return guard_->health(); }

  absl::Status Put(absl::Span<const Record> records) override { return store_->Put(records); }
  void Touch(Table table, const Digest& key) override { store_->Touch(table, key); }
  std::optional<uint64_t> version() const override { return store_->version(); }

 private:
  const std::shared_ptr<Store> store_;
  const std::string path_;
  const std::shared_ptr<MountGuard> guard_;
};

}  // namespace cubind
