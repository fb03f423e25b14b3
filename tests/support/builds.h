#pragma once

#include <gmock/gmock.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "base/plain/environment.h"
#include "client/service/connection.h"
#include "tests/support/daemon.h"
#include "tests/support/direct.h"

// Short ways to ask for builds and to check them, for GoogleTest programs.

namespace cubind::test {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

inline constexpr char kSaxpy[] = R"(
extern "C" __global__ void saxpy(float a, const float* x, float* y) {
  y[threadIdx.x] += a * x[threadIdx.x];
})";

// A kernel whose code shows the value of an expression.
inline std::string Storing(const std::string& expression) {
  return absl::StrCat("extern \"C\" __global__ void k(int* out) { *out = ", expression, "; }\n");
}

// Text that expands to nothing, in 2 to the `depth` steps.
inline std::string SlowMacros(int depth) {
  std::string text = "#define SLOW0\n";
  for (int i = 1; i <= depth; ++i) {
    absl::StrAppend(&text, "#define SLOW", i, " SLOW", i - 1, " SLOW", i - 1, "\n");
  }
  return absl::StrCat(text, "SLOW", depth, "\n");
}

// The long form of a test runs under CUBIND_LONG_TESTS=1.
inline int Times(int quick, int thorough) {
  return Environment("CUBIND_LONG_TESTS").empty() ? quick : thorough;
}

inline SourceSpec Text(std::string text, Words options = {}, std::string name = "k.cu") {
  return {.name = std::move(name), .text = Blob(std::move(text)), .options = std::move(options)};
}

inline SourceSpec File(const std::string& path, Words options = {}) {
  SourceSpec source = Text(Contents(path), std::move(options), path);
  source.is_file = true;
  return source;
}

template <typename Work>
BuildSpec For(Work work, const std::string& target = "sm_90",
              v1::Format format = v1::FORMAT_UNSPECIFIED) {
  return {.work = std::move(work), .targets = {Arch::Parse(target).value()}, .format = format};
}

// Throws on a status.
inline v1::Result Build(Connection& connection, const BuildSpec& spec) {
  return connection.Build(spec).value().at(0);
}

// What NVRTC itself gives for sm_90.
inline DirectResult Directly(const SourceSpec& source, const std::string& toolkit = Toolkit()) {
  DirectSource direct{source.name, std::string(source.text.data()), source.options,
                      source.name_expressions};
  direct.options.emplace_back("-arch=sm_90");
  for (const SourceSpec::Header& header : source.headers) {
    direct.headers.emplace_back(header.name, header.text.data());
  }
  return CompileDirectly(direct, toolkit);
}

// Compares without printing kilobytes of machine code.
MATCHER_P(HasCode, code, "has the expected code") {
  *result_listener << "with " << arg.output().data().size() << " bytes and the log: " << arg.log();
  return arg.succeeded() && !std::string(code).empty() && arg.output().data() == code;
}

MATCHER_P(FailsInCode, text, absl::StrCat("does not build, and logs ", text)) {
  *result_listener << "with the log: " << arg.log();
  return !arg.succeeded() && arg.log().find(text) != std::string::npos;
}

MATCHER_P2(FailsWith, code, text, absl::StrCat(absl::StatusCodeToString(code), " naming ", text)) {
  *result_listener << "whose status is " << arg.status();
  return arg.status().code() == code && arg.status().message().find(text) != std::string::npos;
}

}  // namespace cubind::test

namespace cubind::v1 {
inline void PrintTo(const Result& result, std::ostream* out) {
  *out << "a result for " << result.target() << " from " << Origin_Name(result.origin());
}
}  // namespace cubind::v1
