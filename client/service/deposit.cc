#include "client/service/deposit.h"

#include "absl/container/flat_hash_map.h"
#include "client/service/files/observation.h"
#include "client/service/named_program.h"
#include "client/service/transport.h"

namespace cubind {
namespace {

class DepositCall : private Responder {
 public:
  explicit DepositCall(const DepositSpec& spec) : spec_(spec) {}

  absl::StatusOr<Found> Run(Transport& transport) {
    CUBIND_ASSIGN_OR_RETURN(v1::BuildResponse response, Ask(transport));
    if (!spec_.make && response.results().empty()) return Found();
    if (response.results_size() != 1)
      return absl::InternalError("the server sent no single result");
    v1::Result& result = *response.mutable_results(0);
    if (!result.succeeded()) return absl::FailedPreconditionError(result.log());
    Found found{
        .seconds = result.build_seconds(), .origin = result.origin(), .receipt = result.receipt()};
    for (v1::NamedFile& file : *result.mutable_files()) {
      const Blob& blob = found.files[file.name()] = Blob(std::move(*file.mutable_data()));
      if (blob.digest().view() != file.digest()) {
        return absl::DataLossError("a file that the server sent does not match its digest");
      }
    }
    return found;
  }

 private:
  absl::StatusOr<v1::BuildResponse> Ask(Transport& transport) {
    v1::BuildRequest request;
    *request.mutable_deposit() = spec_.request;
    NameProgramIn(request);
    if (spec_.request.mode() == v1::DepositRequest::MODE_REPLACE) {
      return transport.Build(std::move(request), *this);
    }
    CUBIND_ASSIGN_OR_RETURN(v1::LookupResponse found, transport.Lookup(request));
    if (!found.has_response() && !found.unconfirmed().empty()) {
      for (const v1::Unconfirmed& list : found.unconfirmed()) {
        ManifestHasher hasher;
        for (const v1::Probe& probe : list.list().probes()) {
          hasher.Add(probe.path(), probe.read(), StateOf(probe));
        }
        v1::Confirmation& confirmation = *request.add_confirmations();
        confirmation.set_list_id(list.list_id());
        confirmation.set_manifest_digest(hasher.Finish().bytes());
      }
      CUBIND_ASSIGN_OR_RETURN(found, transport.Lookup(request));
    }
    if (found.has_response() || !spec_.make) return std::move(*found.mutable_response());
    return transport.Build(std::move(request), *this);
  }

  const FileState& StateOf(const v1::Probe& probe) {
    const auto [known, is_new] = states_.try_emplace({probe.path(), probe.read()});
    if (is_new && spec_.look) known->second = spec_.look(probe.path(), probe.read());
    return known->second;
  }

  absl::StatusOr<v1::Observations> Observe(const v1::FileQuestion& question) override {
    v1::Observations observations;
    for (const v1::Probe& probe : question.list().probes()) {
      *observations.add_files() = ObservationOf(probe.path(), StateOf(probe));
    }
    return observations;
  }

  absl::StatusOr<Blob> Fetch(absl::string_view digest) override {
    for (const auto& [name, blob] : made_) {
      if (blob.digest().view() == digest) return blob;
    }
    return absl::InternalError("the server asked for bytes that are not part of the deposit");
  }

  absl::StatusOr<v1::Deposit> Work() override {
    absl::StatusOr<Made> made = spec_.make();
    if (absl::IsCancelled(made.status())) return made.status();
    v1::Deposit deposit;
    if (!made.ok()) return deposit;
    deposit.set_succeeded(true);
    deposit.set_build_seconds(made->seconds);
    made_ = std::move(made->files);
    for (const auto& [name, blob] : made_) {
      v1::NamedFile& file = *deposit.add_files();
      file.set_name(name);
      file.set_digest(blob.digest().bytes());
    }
    for (v1::Observation& file : made->manifest) *deposit.add_manifest() = std::move(file);
    return deposit;
  }

  const DepositSpec& spec_;
  absl::flat_hash_map<std::pair<std::string, bool>, FileState> states_;
  NamedFiles made_;
};

}  // namespace

absl::StatusOr<Found> FindOrMakeOn(Transport& transport, const DepositSpec& spec) {
  return DepositCall(spec).Run(transport);
}

}  // namespace cubind
