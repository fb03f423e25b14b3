#pragma once

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "client/deposit.h"
#include "client/transport.h"

namespace cubind {

// One attempt to find a deposit on one server, or else to make it.
class DepositCall : private Responder {
 public:
  explicit DepositCall(const DepositSpec& spec) : spec_(spec) {}

  // Fails with FAILED_PRECONDITION if the client is to do the work without a deposit.
  absl::StatusOr<Found> Run(Transport& transport);

 private:
  absl::StatusOr<v1::BuildResponse> Ask(Transport& transport);
  const FileState& StateOf(const v1::Probe& probe);

  absl::StatusOr<v1::Observations> Observe(const v1::FileQuestion& question) override;
  absl::StatusOr<Blob> Fetch(absl::string_view digest) override;
  absl::StatusOr<v1::Deposit> Work() override;

  const DepositSpec& spec_;
  absl::flat_hash_map<std::pair<std::string, bool>, FileState> states_;
  NamedFiles made_;
};

}  // namespace cubind
