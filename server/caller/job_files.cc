#include "server/caller/job_files.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/manifest/file_observer.h"
#include "base/manifest/virtual_path.h"
#include "base/status.h"

namespace cubind {

absl::StatusOr<FileAnswer> JobFiles::Answer(const v1::Probe& probe) {
  const std::string& path = probe.path();
  CUBIND_ASSIGN_OR_RETURN(FileAnswer answer, Look(probe));
  if (!answer.digest) return answer;
  CUBIND_ASSIGN_OR_RETURN(const Blob blob, ToolkitHeaders::IsVirtualPath(path)
                                               ? toolkit_.Content(path, *answer.digest)
                                               : inputs_.Fetch(*answer.digest, path));
  CUBIND_ASSIGN_OR_RETURN(answer.content, inputs_.AcceptText(blob, path));
  header_bytes_ += blob.size();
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
  if (state.kind == FileKind::kRegular && LeavesVirtualFolder(path)) {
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

}  // namespace cubind
