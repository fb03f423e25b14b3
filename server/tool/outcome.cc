#include "server/tool/outcome.h"

#include <algorithm>
#include <utility>

namespace cubind {

const records::Output* Verdict::FindOutput(v1::Format format) const {
  const auto found = std::ranges::find(entry.outputs(), format, &records::Output::format);
  return found == entry.outputs().end() ? nullptr : &*found;
}

const Blob* Verdict::BytesOf(const records::Output& output) const {
  const auto found = std::ranges::find(outputs, absl::string_view(output.digest()),
                                       [](const Blob& blob) { return blob.digest().view(); });
  return found == outputs.end() ? nullptr : &*found;
}

Outcome Outcome::Of(absl::Status failure) {
  if (absl::IsCancelled(failure)) return {Abandoned{std::move(failure)}};
  return {Fault{std::move(failure)}};
}

const Verdict* Outcome::verdict() const {
  if (const Verdict* verdict = built()) return verdict;
  return std::get_if<CodeError>(&ending);
}

Verdict* Outcome::verdict() { return const_cast<Verdict*>(std::as_const(*this).verdict()); }

bool Outcome::IsStored() const {
  return is_repeatable && verdict() != nullptr &&
         (built() != nullptr || verdict()->entry.is_error());
}

absl::Status Outcome::status() const {
  if (const auto* fault = std::get_if<Fault>(&ending)) return fault->status;
  if (const auto* abandoned = std::get_if<Abandoned>(&ending)) return abandoned->status;
  return verdict() != nullptr ? absl::OkStatus() : absl::AbortedError("the job runs elsewhere");
}

}  // namespace cubind
