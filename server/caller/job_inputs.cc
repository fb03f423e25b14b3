#include "server/caller/job_inputs.h"

#include <algorithm>

#include "base/status.h"
#include "base/text.h"

namespace cubind {
namespace {

// NVRTC takes its inputs as C strings, and would silently compile the part before a NUL.
absl::Status CheckHasNoNul(absl::string_view text, absl::string_view name) {
  const size_t nul = text.find('\0');
  if (nul == text.npos || text.find_first_not_of('\0', nul) == text.npos) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " is not CUDA source: it has a NUL at byte ", nul));
}

}  // namespace

absl::StatusOr<std::vector<absl::string_view>> JobInputs::FetchNamed() {
  for (const absl::string_view text : rules_.other_texts) NoteMacros(text);
  std::vector<absl::string_view> inputs;
  for (const Input& input : job_.tool->InputsOf(job_.task)) {
    CUBIND_ASSIGN_OR_RETURN(const Blob blob,
                            Fetch(Digest::FromBytes(input.digest).value_or(Digest()), input.name));
    if (!rules_.is_text) {
      inputs.push_back(blobs_.emplace_back(blob).data());
      continue;
    }
    CUBIND_ASSIGN_OR_RETURN(inputs.emplace_back(), AcceptText(blob, input.name));
    CUBIND_RETURN_IF_ERROR(CheckHasNoNul(inputs.back(), input.name));
  }
  return inputs;
}

absl::StatusOr<Blob> JobInputs::Fetch(const Digest& digest, absl::string_view name) {
  const auto made = std::ranges::find(job_.made_inputs, digest, &Blob::digest);
  CUBIND_ASSIGN_OR_RETURN(
      Blob blob, made != job_.made_inputs.end() ? *made : caller_.blobs().Fetch(digest, name));
  CUBIND_RETURN_IF_ERROR(CheckFileSize(caller_.limits(), name, blob.size()));
  CUBIND_RETURN_IF_ERROR(CheckRequestSize(caller_.limits(), bytes_ += blob.size()));
  return blob;
}

absl::StatusOr<absl::string_view> JobInputs::AcceptText(const Blob& blob, absl::string_view name) {
  // The first is the source itself.
  CUBIND_RETURN_IF_ERROR(
      CheckCount("files", blobs_.size(), caller_.limits().max_files, "--max-files"));
  const absl::string_view text = blobs_.emplace_back(blob).data();
  NoteMacros(text);
  if (rules_.is_strict) return text;
  if (IsUtf16(text)) {
    return absl::InvalidArgumentError(absl::StrCat(name, " is UTF-16 text; save it as UTF-8"));
  }
  return WithoutByteOrderMark(text);
}

std::vector<absl::string_view> JobInputs::Texts() const {
  std::vector<absl::string_view> texts = rules_.other_texts;
  for (const Blob& blob : blobs_) texts.push_back(blob.data());
  return texts;
}

void JobInputs::NoteMacros(absl::string_view text) {
  uses_program_name_ = uses_program_name_ || Mentions(text, "__BASE_FILE__");
}

}  // namespace cubind
