#pragma once

#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "cache/store.h"

namespace cubind::test {

// What every Store does. `Fixture` makes an empty one, and has `Store& store()`.
template <typename Fixture>
class StoreSuite : public ::testing::Test {
 protected:
  Store& store() { return fixture_.store(); }
  absl::Status Put(Table table, const std::string& name, const std::string& value) {
    return store().Put({{table, Digest::Of(name), value}});
  }
  absl::StatusOr<std::string> Get(Table table, const std::string& name) {
    return store().Get(table, Digest::Of(name));
  }

 private:
  Fixture fixture_;
};

TYPED_TEST_SUITE_P(StoreSuite);

TYPED_TEST_P(StoreSuite, KeepsTablesApart) {
  ASSERT_TRUE(this->Put(Table::kEntries, "key", "entry").ok());
  ASSERT_TRUE(this->Put(Table::kBlobs, "key", "blob").ok());
  EXPECT_EQ(this->Get(Table::kEntries, "key").value(), "entry");
  EXPECT_EQ(this->Get(Table::kBlobs, "key").value(), "blob");
  EXPECT_TRUE(absl::IsNotFound(this->Get(Table::kLists, "key").status()));
}

TYPED_TEST_P(StoreSuite, ReplacesValuesOfAnySize) {
  for (const size_t size : {0, 3 << 20, 1, 1 << 20, (1 << 20) + 1, (1 << 20) - 1}) {
    std::string value(size, '\0');
    for (size_t i = 0; i < size; ++i) value[i] = static_cast<char>(i % 251);
    ASSERT_TRUE(this->Put(Table::kBlobs, "key", value).ok());
    EXPECT_TRUE(this->Get(Table::kBlobs, "key").value() == value) << size;
  }
}

TYPED_TEST_P(StoreSuite, ServesManyThreads) {
  std::vector<std::jthread> threads(8);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::jthread([this, thread] {
      for (size_t i = 0; i < 50; ++i) {
        const std::string name = std::to_string(thread * 50 + i);
        EXPECT_TRUE(this->Put(Table::kEntries, name, name).ok());
        EXPECT_EQ(this->Get(Table::kEntries, name).value_or(""), name);
      }
    });
  }
}

REGISTER_TYPED_TEST_SUITE_P(StoreSuite, KeepsTablesApart, ReplacesValuesOfAnySize,
                            ServesManyThreads);

}  // namespace cubind::test
