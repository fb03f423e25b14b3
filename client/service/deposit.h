#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/blob.h"
#include "base/manifest/manifest.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

using NamedFiles = std::map<std::string, Blob>;

// What this client made. v1::Deposit describes the fields.
struct Made {
  NamedFiles files;
  double seconds = 0;
  std::vector<v1::Observation> manifest;
};

// What the server has. With ORIGIN_COMPILED it is this client's own deposit, and has no files.
struct Found {
  NamedFiles files;
  double seconds = 0;
  v1::Origin origin = v1::ORIGIN_UNSPECIFIED;
  // As v1::Result's.
  std::string receipt;
};

// Says what is at a path of a manifest now, with its digest if `read`.
using Look = std::function<FileState(const std::string& path, bool read)>;

struct DepositSpec {
  v1::DepositRequest request;
  // May be empty, for work that has no manifest.
  Look look;
  // Does the work, while other clients wait. After CANCELLED the next of them is asked, and after
  // any other error each goes on by itself. It may be called again if the server goes away.
  // Without it there is only a look-up, and a miss has no origin.
  std::function<absl::StatusOr<Made>()> make;
};

class Transport;

// One attempt on one server. Fails with FAILED_PRECONDITION if the client is to do the work without
// a deposit.
absl::StatusOr<Found> FindOrMakeOn(Transport& transport, const DepositSpec& spec);

}  // namespace cubind
