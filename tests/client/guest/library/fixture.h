#pragma once

#include <cubind/cubind.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>

#include "tests/support/temp_folder.h"

namespace cubind {

// Gives each test an empty cache, a daemon of its own and a working directory. No client falls
// back unless it asks to, so that a daemon that fails is not hidden.
class LibraryTest : public testing::Test {
 protected:
  LibraryTest();
  ~LibraryTest() override;

  void StopDaemon() const;
  // One of the daemon's counters. Asking adds to none.
  int64_t Counter(const std::string& name) const;
  void Write(const std::string& path, const std::string& text) const { folder_.Write(path, text); }

 private:
  const std::filesystem::path start_ = std::filesystem::current_path();
  const test::TempFolder folder_;
};

// Runs with a daemon, and again in this process.
class EitherWayTest : public LibraryTest, public testing::WithParamInterface<bool> {
 protected:
  EitherWayTest();
};

inline std::string PtxOf(const Client& client, const Program& program) {
  return client.Compile(program, "sm_90", Format::kPtx).data();
}

// Whether `call` throws an Error with this code, and this text in its message.
testing::AssertionResult Throws(ErrorCode code, const std::string& text,
                                const std::function<void()>& call);

// Whether `check` holds in a forked child.
bool HoldsInChild(const std::function<testing::AssertionResult()>& check);

}  // namespace cubind
