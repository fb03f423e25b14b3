#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace cubind::cli {

// The words after the subcommand's name.
using Arguments = std::vector<std::string>;

constexpr int kDone = 0;
constexpr int kCodeError = 1;
constexpr int kWrongCall = 2;
constexpr int kServiceFault = 3;

// Each returns the exit code.
int Compile(const Arguments& arguments);
int Link(const Arguments& arguments);
int Run(const Arguments& arguments);
int Serve(const Arguments& arguments);
int Stats(const Arguments& arguments);
int Explain(const Arguments& arguments);
int Warm(const Arguments& arguments);
int List(const Arguments& arguments);
int Show(const Arguments& arguments);
int Remove(const Arguments& arguments);
int Export(const Arguments& arguments);
int Import(const Arguments& arguments);
int Clear(const Arguments& arguments);
int Doctor(const Arguments& arguments);
int Stop(const Arguments& arguments);

// Prints the error, and returns its exit code.
int Fail(const absl::Status& status);

}  // namespace cubind::cli

// What the module of all commands exports.
extern "C" __attribute__((visibility("default"))) int CubindMain(int argc, char** argv);
