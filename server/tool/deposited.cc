#include "server/tool/deposited.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "cache/keys.h"
#include "cache/rejections.h"
#include "server/tool/known_fields.h"
#include "server/tool/term_diff.h"

namespace cubind {
namespace {

constexpr size_t kMaxToolName = 32;
constexpr size_t kMaxTarget = 1024;

absl::Status Check(const v1::DepositRequest& request) {
  CUBIND_RETURN_IF_ERROR(CheckAllIsKnown(request));
  const auto is_plain = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  if (request.tool().empty() || request.tool().size() > kMaxToolName ||
      !std::ranges::all_of(request.tool(), is_plain)) {
    return absl::InvalidArgumentError(absl::StrCat("a deposit's tool must be named by 1 to ",
                                                   kMaxToolName, " lower-case letters and digits"));
  }
  if (request.target().size() > kMaxTarget ||
      !std::ranges::all_of(request.target(), absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a deposit's target must be one word of ASCII, of at most ", kMaxTarget, " characters"));
  }
  if (!request.input_digest().empty() && !Digest::FromBytes(request.input_digest())) {
    return absl::InvalidArgumentError("the digest of a deposit's input is not 32 bytes long");
  }
  return absl::OkStatus();
}

class DepositPlan final : public Plan {
 public:
  explicit DepositPlan(Job job) : job_(std::move(job)) {}

  absl::StatusOr<absl::Span<const Job>> Jobs(absl::Span<const Answer> /*prepared*/) override {
    return absl::MakeConstSpan(&job_, 1);
  }

  // A fault is a result too, since the client can still do the work.
  absl::StatusOr<v1::BuildResponse> Respond(absl::Span<const Answer> answers) override {
    const auto& [outcome, origin] = answers.front();
    v1::BuildResponse response;
    v1::Result& result = *response.add_results();
    result.set_target(job_.task.target());
    const Verdict* built = outcome->built();
    if (built == nullptr) {
      result.set_origin(v1::ORIGIN_COMPILED);
      result.set_log(std::string(outcome->status().message()));
      return response;
    }
    result.set_succeeded(true);
    result.set_origin(origin);
    result.set_key(built->key.bytes());
    result.set_receipt(Receipt::Of(built->key, built->entry).bytes());
    result.set_build_seconds(built->entry.build_seconds());
    result.set_may_change(built->may_change);
    if (origin == v1::ORIGIN_COMPILED) return response;
    for (const records::Output& output : built->entry.outputs()) {
      v1::NamedFile& file = *result.add_files();
      file.set_name(output.name());
      file.set_digest(output.digest());
      file.set_data(std::string(built->BytesOf(output)->data()));
    }
    return response;
  }

 private:
  const Job job_;
};

class Deposited final : public Tool {
 public:
  absl::string_view kind() const override { return "deposit"; }
  std::string ToolNameOf(const records::Task& task) const override {
    return task.deposited().tool();
  }
  int counter() const override { return v1::Stats::kDepositsFieldNumber; }
  bool runs_on_client() const override { return true; }
  bool Takes(const v1::BuildRequest& request) const override { return request.has_deposit(); }
  bool Owns(const records::Task& task) const override { return task.has_deposited(); }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const v1::BuildRequest& request,
                                                 const Planning& planning) const override {
    const v1::DepositRequest& asked = request.deposit();
    CUBIND_RETURN_IF_ERROR(Check(asked));
    Job job{.tool = this,
            .need = Job::Need::kAll,
            .joins_others = asked.mode() == v1::DepositRequest::MODE_FIND_OR_MAKE,
            .takes_stored = asked.mode() != v1::DepositRequest::MODE_REPLACE};
    job.task.set_key_version(kDepositKeyVersion);
    job.task.set_target(asked.target());
    *job.task.mutable_options() = asked.terms();
    records::Deposited& deposited = *job.task.mutable_deposited();
    deposited.set_tool(asked.tool());
    deposited.set_input(asked.input_digest());
    deposited.set_name(asked.name());
    job.key = KeyOf(job.task, planning.salt);
    return std::make_unique<DepositPlan>(std::move(job));
  }

  // No worker's key starts with this field, so no client can plant a result under one.
  Digest KeyOf(const records::Task& task, absl::string_view salt) const override {
    Hasher hasher;
    hasher.Field("deposit of", task.deposited().tool()).Field("salt", salt);
    // Version 1 has no such field, and its entries are still told from those of another salt.
    if (task.key_version() > 1) hasher.Field("key version", absl::StrCat(task.key_version()));
    hasher.Field("input", task.deposited().input());
    for (const std::string& term : task.options()) {
      if (!IsNote(term)) hasher.Field("term", term);
    }
    return hasher.Finish();
  }

  std::string NameOf(const records::Task& task) const override { return task.deposited().name(); }

  std::vector<Input> InputsOf(const records::Task& /*task*/) const override { return {}; }
  worker::Job OrderFor(const Job& /*job*/) const override { return {}; }

  Digest HistoryKeyOf(const records::Task& task) const override {
    return Hasher()
        .Field("deposit history", task.deposited().tool())
        .Field("name", task.deposited().name())
        .Finish();
  }

  // Unrelated work may have one input, such as none.
  Digest InputKeyOf(const records::Task& task) const override {
    return Hasher()
        .Raw(HistoryKeyOf(task).view())
        .Field("input", task.deposited().input())
        .Finish();
  }

  void Compare(const records::Task& before, const records::Task& after,
               Differences& found) const override {
    CompareDeposits(before, after, found);
  }

  absl::StatusOr<v1::BuildRequest> RequestFor(const records::Recipe& recipe, const Arch& /*target*/,
                                              const v1::ToolchainChoice& /*toolchain*/,
                                              const RecipeReader& /*read*/) const override {
    return absl::UnimplementedError(absl::StrCat("it is a deposit, which only a client's ",
                                                 recipe.task().deposited().tool(), " can build"));
  }
};

}  // namespace

const Tool& DepositedTool() {
  static const Deposited tool;
  return tool;
}

}  // namespace cubind
