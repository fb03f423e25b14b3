#include "server/tool/earlier_results.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/cuda/options.h"
#include "base/manifest/virtual_path.h"
#include "base/message.h"
#include "base/os/file.h"
#include "cache/keys.h"
#include "server/tool/name_traces.h"
#include "server/tool/nvrtc.h"

namespace cubind {
namespace {

// The start of a virtual folder's padding, a toolkit's folder, and what stood for date and time.
constexpr absl::string_view kPlaceholders[] = {"/@/@/@/@", kToolkitPrefix, "@ @@@@\"", "\"@@@@@@@"};
// What a digest in a file's name was replaced by.
constexpr absl::string_view kZeros = "00000000000000000000000000000000";

std::optional<records::Recipe> RecipeAt(absl::string_view digest, const Tool::BlobReader& read) {
  const std::optional<Blob> bytes = digest.empty() ? std::nullopt : read(digest);
  return bytes ? ParseMessage<records::Recipe>(bytes->data()) : std::nullopt;
}

bool ReadsAny(const records::Manifest& manifest) {
  return std::ranges::any_of(manifest.files(), &records::File::read);
}

// LTO-IR is judged by its source, so not if it came from other texts too.
bool IsOpaqueWithHeaders(const records::Recipe& recipe) {
  const records::Task& task = recipe.task();
  const bool has_own_headers = ReadsAny(recipe.client_files()) || !task.compile().headers().empty();
  return task.key_version() < kOpaqueKeyVersion && HasOption(OptionsOf(task), Option::Kind::kLto) &&
         ((HasVirtualFolders(task) && has_own_headers) || ReadsAny(recipe.toolkit_files()));
}

}  // namespace

bool HasVirtualFolders(const records::Task& task) {
  return absl::StartsWith(task.compile().name(), kVirtualPrefix) ||
         std::ranges::any_of(OptionsOf(task), [](const Option& option) {
           return (option.kind == Option::Kind::kIncludeFolder ||
                   option.kind == Option::Kind::kPreInclude) &&
                  absl::StartsWith(option.value, kVirtualPrefix);
         });
}

bool MayHoldFalseNames(const records::Task& task, const Digest& task_key,
                       const records::Entry& entry, const Tool::BlobReader& read) {
  if (entry.declares_names() || task.has_deposited()) return false;
  // What is gone cannot be served in any case.
  const records::Recipe recipe = RecipeAt(entry.recipe(), read).value_or(records::Recipe());
  std::vector<Blob> blobs;
  std::vector<absl::string_view> outputs;
  for (const records::Output& output : entry.outputs()) {
    outputs.push_back(blobs.emplace_back(read(output.digest()).value_or(Blob())).data());
  }
  const Blob source = task.has_compile() ? read(task.compile().text()).value_or(Blob()) : Blob();
  const std::string options = absl::StrJoin(task.options(), "\n");
  const NameTraces traces(task, entry, std::move(outputs), {source.data(), options});
  if (std::ranges::any_of(kPlaceholders, [&](auto text) { return traces.Shows(text); })) {
    return true;
  }
  if (task.has_link()) {
    return std::ranges::any_of(recipe.task().link().inputs(), [&](const records::LinkInput& input) {
      const std::optional<records::Recipe> maker = RecipeAt(input.recipe(), read);
      return maker && IsOpaqueWithHeaders(*maker);
    });
  }
  const bool is_virtual = HasVirtualFolders(task);
  const absl::string_view file_name = FileNameOf(task.compile().name());
  return IsOpaqueWithHeaders(recipe) || (is_virtual && traces.MayHideFileNames()) ||
         (is_virtual && absl::StartsWith(file_name, kZeros) && traces.Shows(kZeros)) ||
         ((is_virtual || ReadsAny(recipe.client_files())) && traces.MayClash(SeedOfKey(task_key)));
}

}  // namespace cubind
