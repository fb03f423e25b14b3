#include "server/admin/entries.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/manifest/virtual_path.h"
#include "base/status.h"
#include "base/text.h"
#include "server/admin/catalogue.h"
#include "server/tool/term_diff.h"

namespace cubind {
namespace {

constexpr int kEntriesInMessage = 500;
// A deposit may have a file of this name for people to read.
constexpr absl::string_view kDepositLog = "log.txt";

v1::EntryInfo InfoOf(const Service& service, Layers& layers, const Listed& listed,
                     const StoredEntry& stored) {
  const records::Task& task = stored.recipe.task();
  v1::EntryInfo info;
  info.set_key(stored.key.bytes());
  info.set_tool(stored.tool->ToolNameOf(task));
  info.set_name(stored.tool->NameOf(task));
  info.set_target(task.target());
  for (const records::Output& output : stored.entry.outputs()) {
    // The first release did not record sizes.
    const uint64_t size = output.size() > 0
                              ? output.size()
                              : listed.tier->PeekBlob(output.digest()).value_or(Blob()).size();
    info.set_size_bytes(info.size_bytes() + size);
  }
  info.set_uses(listed.use.uses);
  info.set_last_used_unix_seconds(std::max<int64_t>(absl::ToUnixSeconds(listed.use.last_use), 0));
  info.set_origin(listed.tier->traits().origin);
  info.set_place(listed.tier == &layers.local() ? service.config().cache_folder
                                                : listed.tier->traits().name);
  return info;
}

// `all` is in the order of its keys.
absl::StatusOr<Listed> FindByPrefix(const std::vector<Listed>& all, absl::string_view typed) {
  const std::string prefix = absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed));
  if (prefix.empty() || prefix.size() > 2 * Digest::kSize ||
      !std::ranges::all_of(prefix, absl::ascii_isxdigit)) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", Printable(typed.substr(0, 100)),
                     "' is not the start of a key; `cubind list` shows them"));
  }
  const auto found = std::ranges::equal_range(all, prefix, {}, [&](const Listed& listed) {
    return listed.use.key.Hex().substr(0, prefix.size());
  });
  if (found.size() == 1) return found.front();
  if (found.empty()) {
    return absl::NotFoundError("no entry's key starts with " + prefix +
                               "; `cubind list` shows them");
  }
  return absl::InvalidArgumentError(absl::StrCat("the key ", prefix,
                                                 " is ambiguous: ", found.size(),
                                                 " entries start with it; give more digits"));
}

void AddFiles(const records::Manifest& manifest, v1::ShowResponse& response) {
  for (const records::File& file : manifest.files()) {
    v1::ShowResponse::Part& part = *response.add_files();
    part.set_name(WithShortVirtualFolders(file.path()));
    part.set_kind(file.kind());
    if (file.read()) part.set_digest(file.digest());
  }
}

// Empty if it is served.
std::string WhyNotServed(Service& service, const StoredEntry& stored) {
  if (service.tiers().rejections().Cover(stored.key, stored.entry)) {
    return "--verify found that the program's own tool gives other code";
  }
  if (stored.IsServed(service.config().salt)) return "";
  const records::Task& task = stored.recipe.task();
  return absl::StrCat("an earlier cubind made it, or under another salt; ",
                      stored.tool->runs_on_client()
                          ? absl::StrCat("the program's own ", stored.tool->ToolNameOf(task),
                                         " makes it again in the next `cubind run`")
                          : "see `cubind warm`");
}

}  // namespace

absl::Status ListEntries(Service& service, Layers& layers, const v1::ListRequest& request,
                         const std::function<absl::Status(const v1::ListResponse&)>& send) {
  CUBIND_ASSIGN_OR_RETURN(const Selection selection, Selection::Of(request.filter()));
  CUBIND_ASSIGN_OR_RETURN(std::vector<Listed> all, selection.Candidates(layers));
  std::ranges::stable_sort(all, std::greater(), [](const Listed& one) { return one.use.last_use; });
  v1::ListResponse response;
  for (const Listed& listed : all) {
    const std::optional<StoredEntry> stored = StoredEntry::Read(*listed.tier, listed.use.key);
    if (!stored || !selection.Takes(*stored)) continue;
    *response.add_entries() = InfoOf(service, layers, listed, *stored);
    if (response.entries_size() < kEntriesInMessage) continue;
    CUBIND_RETURN_IF_ERROR(send(response));
    response.Clear();
  }
  return send(response);
}

absl::StatusOr<v1::ShowResponse> ShowEntry(Service& service, Layers& layers,
                                           const v1::ShowRequest& request) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Listed> all, Selection().Candidates(layers));
  CUBIND_ASSIGN_OR_RETURN(const Listed listed, FindByPrefix(all, request.key()));
  const std::optional<StoredEntry> stored = StoredEntry::Read(*listed.tier, listed.use.key);
  if (!stored) {
    return absl::NotFoundError("the entry " + listed.use.key.Hex() + " is damaged or half evicted");
  }
  const records::Task& task = stored->recipe.task();
  v1::ShowResponse response;
  *response.mutable_entry() = InfoOf(service, layers, listed, *stored);
  if (!task.library().empty()) {
    response.set_toolchain(
        absl::StrCat("CUDA ", task.library_version(), " (", task.library_path(), ")"));
  }
  for (const std::string& option : task.options()) {
    if (!IsNote(option)) response.add_options(WithShortVirtualFolders(option));
  }
  for (const Input& input : stored->tool->InputsOf(task)) {
    v1::ShowResponse::Part& part = *response.add_inputs();
    part.set_name(WithShortVirtualFolders(input.name));
    part.set_digest(input.digest);
  }
  response.set_log(WithShortVirtualFolders(stored->entry.log()));
  AddFiles(stored->recipe.client_files(), response);
  AddFiles(stored->recipe.toolkit_files(), response);
  for (const records::Output& output : stored->entry.outputs()) {
    v1::ShowResponse::Part& part = *response.add_outputs();
    const std::string format = absl::AsciiStrToLower(v1::Format_Name(output.format()));
    part.set_name(output.name().empty() ? format.substr(format.find('_') + 1) : output.name());
    part.set_digest(output.digest());
    if (output.name() != kDepositLog) continue;
    if (const auto log = listed.tier->PeekBlob(output.digest())) {
      response.set_log(std::string(log->data()));
    }
  }
  *response.mutable_lowered_names() = stored->entry.lowered_names();
  response.set_build_seconds(stored->entry.build_seconds());
  response.set_why_not_served(WhyNotServed(service, *stored));
  response.set_is_served(response.why_not_served().empty());
  return response;
}

absl::StatusOr<v1::RemoveResponse> RemoveEntries(Layers& layers, const v1::RemoveRequest& request) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Listed> all, Selection().Candidates(layers));
  std::map<Digest, std::vector<Tier*>> holders;
  std::set<std::string> kept_in;
  for (const std::string& prefix : request.keys()) {
    CUBIND_ASSIGN_OR_RETURN(const Listed listed, FindByPrefix(all, prefix));
    const Digest& key = listed.use.key;
    for (Tier* tier : layers.All()) {
      if (!tier->store().Has(Table::kEntries, key)) continue;
      if (tier->traits().is_read_only) {
        kept_in.insert(tier->traits().name);
      } else {
        holders[key].push_back(tier);
      }
    }
    if (listed.tier->traits().is_read_only && !holders.contains(key)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the entry ", prefix, " is in ", listed.tier->traits().name, ", which is only read"));
    }
  }
  for (const auto& [key, tiers] : holders) {
    for (Tier* tier : tiers) {
      const absl::Status removed = tier->store().RemoveEntry(key);
      if (!removed.ok()) return absl::InternalError(removed.message());
    }
  }
  v1::RemoveResponse response;
  response.set_removed_entries(holders.size());
  response.mutable_kept_in()->Add(kept_in.begin(), kept_in.end());
  return response;
}

}  // namespace cubind
