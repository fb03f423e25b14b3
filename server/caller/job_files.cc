#include "server/caller/job_files.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/manifest/file_observer.h"
#include "base/manifest/held_names.h"
#include "base/manifest/virtual_path.h"
#include "base/status.h"
#include "server/caller/path_terms.h"

namespace cubind {
namespace {

// Keeps the manifest sorted.
void AddUnread(records::Manifest& manifest, const std::string& path, const FileState& state) {
  auto& files = *manifest.mutable_files();
  const auto place =
      std::ranges::lower_bound(files, path, {}, &records::File::path) - files.begin();
  if (place < files.size() && files[static_cast<int>(place)].path() == path) return;
  records::File& file = *files.Add();
  file.set_path(path);
  file.set_kind(static_cast<v1::FileKind>(state.kind));
  file.set_identity(state.identity);
  std::rotate(files.pointer_begin() + place, files.pointer_end() - 1, files.pointer_end());
}

void AddHeld(records::Manifest& manifest, absl::Span<const PathCondition> conditions) {
  for (const PathCondition& held : conditions) {
    AddUnread(manifest, held.Path(), StateOfHeld(held.Path()));
  }
}

}  // namespace

JobFiles::JobFiles(const Job& job, Caller& caller, JobInputs inputs)
    : job_(job),
      caller_(caller),
      inputs_(std::move(inputs)),
      paths_(job, caller.files().RealNamesOf(job.source), inputs_.Texts()),
      toolkit_(job, caller) {}

v1::Probe JobFiles::InVirtualTerms(const v1::Probe& real) {
  const std::vector<std::string> names = paths_.VirtualsOf(real);
  v1::Probe probe = real;
  probe.set_path(names.front());
  if (names.size() == 1 || caller_.files().Find(job_.source, probe)) return probe;
  // The client's scan may have come to the file from another folder, which saves a question.
  for (v1::Probe other = real; const std::string& name : names) {
    other.set_path(name);
    if (const std::optional<FileState> state = caller_.files().Find(job_.source, other)) {
      caller_.files().Learn(job_.source, probe.path(), *state);
      break;
    }
  }
  return probe;
}

absl::StatusOr<FileAnswer> JobFiles::Answer(const v1::Probe& probe) {
  const std::string& path = probe.path();
  CUBIND_ASSIGN_OR_RETURN(FileAnswer answer, Look(probe));
  if (!answer.digest) return answer;
  CUBIND_ASSIGN_OR_RETURN(const Blob blob, ToolkitHeaders::IsVirtualPath(path)
                                               ? toolkit_.Content(path, *answer.digest)
                                               : inputs_.Fetch(*answer.digest, path));
  CUBIND_ASSIGN_OR_RETURN(answer.content, inputs_.AcceptText(blob, path));
  header_bytes_ += blob.size();
  headers_.push_back(blob);
  return answer;
}

absl::StatusOr<FileAnswer> JobFiles::Look(const v1::Probe& probe) {
  const std::string& path = probe.path();
  const bool is_toolkit = ToolkitHeaders::IsVirtualPath(path);
  if (is_toolkit && !inputs_.rules().sees_toolkit) return FileAnswer();
  opened_client_path_ |= !is_toolkit && probe.read();
  CUBIND_ASSIGN_OR_RETURN(FileState state, is_toolkit
                                               ? toolkit_.Observe(probe)
                                               : caller_.files().Observe(job_.source, probe));
  if (!probe.read() && state.kind == FileKind::kUnreadable) state.kind = FileKind::kRegular;
  const uint64_t identity = (is_toolkit ? toolkit_manifest_ : client_manifest_).Add(probe, state);
  if (state.kind == FileKind::kMissing) return FileAnswer();
  if (state.kind == FileKind::kUnreadable) return UnreadableFileError(path);
  if (state.kind == FileKind::kWithheld) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the compile needs ", path,
        ", which is not under an -I folder and was not reached by a plain #include; to give it to "
        "this server, name it or its folder with --allow-path (CUBIND_ALLOW_PATH)"));
  }
  if (state.kind == FileKind::kRegular && paths_.names().empty() && LeavesVirtualFolder(path)) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " lies too far above its folder to be mapped; use --keep-paths"));
  }
  const uint64_t inode =
      inodes_.try_emplace({is_toolkit, identity}, inodes_.size() + 1).first->second;
  return FileAnswer{state.kind, inode, probe.read() ? state.digest : std::nullopt};
}

records::Recipe JobFiles::TakeRecipe() {
  records::Recipe recipe;
  *recipe.mutable_task() = job_.task;
  *recipe.mutable_real_names() = paths_.names();
  *recipe.mutable_toolkit_files() = toolkit_manifest_.Take();
  records::Manifest client_files = client_manifest_.Take();
  const std::vector<std::string>& paths = inputs_.rules().routine_paths;
  const absl::flat_hash_set<absl::string_view> routine(paths.begin(), paths.end());
  const auto is_routine = [&](const records::File& file) { return routine.contains(file.path()); };
  if (opened_client_path_ || !std::ranges::all_of(client_files.files(), is_routine)) {
    *recipe.mutable_client_files() = std::move(client_files);
  }
  return recipe;
}

absl::Status JobFiles::Generalise(records::Recipe& recipe, Verdict& verdict) {
  verdict.entry.set_declares_names(true);
  if (!job_.task.has_compile()) return absl::OkStatus();
  verdict.entry.set_log(paths_.InVirtualTerms(verdict.entry.log(), recipe));
  std::vector<absl::string_view> texts = inputs_.Texts();
  for (const Blob& header : assumed_headers_) texts.push_back(header.data());
  std::vector<absl::string_view> outputs;
  for (const Blob& output : verdict.outputs) outputs.push_back(output.data());

  std::vector<absl::string_view> names = texts;
  names.emplace_back(job_.task.compile().name());
  const std::vector<Alias> aliases = AliasesOf(paths_, recipe, names);
  const HeldNames held = HeldNamesOf(job_, paths_, recipe, aliases,
                                     {job_.task, verdict.entry, std::move(outputs), texts});
  for (const Alias& alias : aliases) {
    v1::Probe probe;
    probe.set_path(alias.inner);
    CUBIND_ASSIGN_OR_RETURN(const FileState state, caller_.files().Observe(job_.source, probe));
    AddUnread(*recipe.mutable_client_files(), alias.inner, state);
    AddUnread(*recipe.mutable_client_files(), alias.outer, state);
  }
  verdict.may_clash = held.may_clash;
  if (held.is_virtual) {
    AddUnread(*recipe.mutable_client_files(), PathCondition{kRealNamesLabel}.Path(), {});
  }
  AddHeld(*recipe.mutable_client_files(), held.of_client);
  AddHeld(*recipe.mutable_toolkit_files(), held.of_toolkit);
  return absl::OkStatus();
}

}  // namespace cubind
