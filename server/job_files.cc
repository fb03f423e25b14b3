#include "server/job_files.h"

#include <algorithm>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/virtual_path.h"

namespace cubind {
namespace {

bool IsToolkitPath(absl::string_view path) { return absl::StartsWith(path, kToolkitPrefix); }

FileState ObserveToolkit(const Toolchain& toolchain, FileObserver& observer,
                         const v1::Probe& probe) {
  const std::optional<std::string> real = toolchain.RealHeaderPath(probe.path());
  return real ? observer.Observe(*real, probe.read()) : FileState();
}

bool Mentions(absl::string_view text, absl::string_view word) {
  return !text.empty() && memmem(text.data(), text.size(), word.data(), word.size()) != nullptr;
}

}  // namespace

Digest ToolkitManifestDigest(Toolchain& toolchain, const v1::ProbeList& list) {
  FileObserver observer(toolchain.header_digests());
  ManifestHasher hasher;
  for (const v1::Probe& probe : list.probes()) {
    hasher.Add(probe.path(), probe.read(), ObserveToolkit(toolchain, observer, probe));
  }
  return hasher.Finish();
}

absl::StatusOr<std::vector<absl::string_view>> JobFiles::FetchInputs() {
  std::vector<absl::string_view> inputs;
  for (const records::LinkInput& input : job_.task.link().inputs()) {
    CUBIND_ASSIGN_OR_RETURN(const Blob blob, FetchCounted(input.digest(), input.name()));
    inputs.push_back(blobs_.emplace_back(blob).data());
  }
  if (job_.task.has_link()) return inputs;

  const records::Compile& compile = job_.task.compile();
  for (const std::string& option : job_.task.options()) NoteMacros(option);
  for (const std::string& expression : compile.name_expressions()) NoteMacros(expression);
  CUBIND_ASSIGN_OR_RETURN(inputs.emplace_back(), FetchText(compile.text(), compile.name()));
  for (const records::Header& header : compile.headers()) {
    CUBIND_ASSIGN_OR_RETURN(inputs.emplace_back(), FetchText(header.digest(), header.name()));
  }
  return inputs;
}

absl::StatusOr<FileAnswer> JobFiles::Answer(const v1::Probe& probe) {
  const std::string& path = probe.path();
  const bool is_own_name = path == job_.task.compile().name();
  if (is_own_name && is_stand_in_) return FileAnswer();
  CUBIND_ASSIGN_OR_RETURN(const Step step, Look(probe));
  if (steps_ != nullptr && !is_own_name) steps_->push_back(step);
  FileAnswer answer{step.kind, step.inode};
  if (step.digest) {
    CUBIND_ASSIGN_OR_RETURN(const Blob blob, ContentOf(path, *step.digest));
    CUBIND_ASSIGN_OR_RETURN(answer.content, AcceptText(blob, path));
    header_bytes_ += blob.size();
  }
  return answer;
}

JobFiles JobFiles::CopyFor(const Job& job) const {
  JobFiles copy(job, caller_, limits_);
  copy.blobs_ = blobs_;
  copy.bytes_ = bytes_;
  copy.uses_clock_ = uses_clock_;
  copy.uses_program_name_ = uses_program_name_;
  copy.is_stand_in_ = job.task.compile().name() != job_.task.compile().name();
  return copy;
}

bool JobFiles::Replay(absl::Span<const Step> steps) {
  return std::ranges::all_of(steps, [&](const Step& then) {
    // NVRTC would take the source itself for a header of its name.
    if (then.probe.path() == job_.task.compile().name()) return false;
    const absl::StatusOr<Step> now = Look(then.probe);
    return now.ok() && now->kind == then.kind && now->inode == then.inode &&
           now->digest == then.digest;
  });
}

absl::StatusOr<JobFiles::Step> JobFiles::Look(const v1::Probe& probe) {
  const std::string& path = probe.path();
  CUBIND_ASSIGN_OR_RETURN(FileState state, Observe(probe));
  if (!probe.read() && state.kind == FileKind::kUnreadable) state.kind = FileKind::kRegular;
  Record(probe, state);
  if (state.kind == FileKind::kMissing) return Step{probe};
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
      inodes_.try_emplace({IsToolkitPath(path), recorded_[path]->identity()}, inodes_.size() + 1)
          .first->second;
  return Step{probe, state.kind, inode, probe.read() ? state.digest : std::nullopt};
}

void JobFiles::NoteMacros(absl::string_view text) {
  uses_clock_ = uses_clock_ || Mentions(text, "__TIME__") || Mentions(text, "__DATE__") ||
                Mentions(text, "__TIMESTAMP__");
  uses_program_name_ = uses_program_name_ || Mentions(text, "__BASE_FILE__");
}

records::Recipe JobFiles::TakeRecipe() {
  if (!ClientFilesMatter()) recipe_.clear_client_files();
  for (records::Manifest* manifest :
       {recipe_.mutable_client_files(), recipe_.mutable_toolkit_files()}) {
    auto& files = *manifest->mutable_files();
    std::sort(files.pointer_begin(), files.pointer_end(),
              [](const records::File* a, const records::File* b) { return a->path() < b->path(); });
  }
  *recipe_.mutable_task() = job_.task;
  return std::move(recipe_);
}

absl::StatusOr<absl::string_view> JobFiles::AcceptText(const Blob& blob, absl::string_view name) {
  // The first is the source itself.
  CUBIND_RETURN_IF_ERROR(CheckCount("files", blobs_.size(), limits_.max_files, "--max-files"));
  const absl::string_view text = blobs_.emplace_back(blob).data();
  NoteMacros(text);
  if (job_.task.compile().strict()) return text;
  if (IsUtf16(text))
    return absl::InvalidArgumentError(absl::StrCat(name, " is UTF-16 text; save it as UTF-8"));
  return WithoutByteOrderMark(text);
}

absl::StatusOr<absl::string_view> JobFiles::FetchText(const std::string& digest,
                                                      const std::string& name) {
  CUBIND_ASSIGN_OR_RETURN(const Blob blob, FetchCounted(digest, name));
  CUBIND_ASSIGN_OR_RETURN(const absl::string_view text, AcceptText(blob, name));
  // NVRTC takes these as C strings, and would silently compile the part before the NUL.
  const size_t nul = text.find('\0');
  if (nul == absl::string_view::npos ||
      text.find_first_not_of('\0', nul) == absl::string_view::npos)
    return text;
  return absl::InvalidArgumentError(
      absl::StrCat(name, " is not CUDA source: it has a NUL at byte ", nul));
}

absl::StatusOr<Blob> JobFiles::FetchCounted(absl::string_view digest, absl::string_view name) {
  CUBIND_ASSIGN_OR_RETURN(Blob blob,
                          caller_.Fetch(Digest::FromBytes(digest).value_or(Digest()), name));
  CUBIND_RETURN_IF_ERROR(CheckFileSize(limits_, name, blob.size()));
  CUBIND_RETURN_IF_ERROR(CheckRequestSize(limits_, bytes_ += blob.size()));
  return blob;
}

absl::StatusOr<Blob> JobFiles::ContentOf(const std::string& path, const Digest& digest) {
  if (!IsToolkitPath(path)) return FetchCounted(digest.view(), path);
  if (auto blob = toolkit_.Content(job_.toolchain->RealHeaderPath(path).value_or(""), digest))
    return *blob;
  return absl::AbortedError(absl::StrCat(path, " changed during the compile"));
}

absl::StatusOr<FileState> JobFiles::Observe(const v1::Probe& probe) {
  if (!IsToolkitPath(probe.path())) {
    opened_client_path_ |= probe.read();
    return caller_.Observe(job_.source, probe);
  }
  if (!job_.task.compile().toolkit_headers()) return FileState();
  return ObserveToolkit(*job_.toolchain, toolkit_, probe);
}

void JobFiles::Record(const v1::Probe& probe, const FileState& state) {
  const bool is_toolkit = IsToolkitPath(probe.path());
  if (is_toolkit && !job_.task.compile().toolkit_headers()) return;
  records::File*& file = recorded_[probe.path()];
  if (file == nullptr) {
    file = (is_toolkit ? recipe_.mutable_toolkit_files() : recipe_.mutable_client_files())
               ->add_files();
    file->set_path(probe.path());
    file->set_identity(state.identity);
  }
  file->set_kind(static_cast<v1::FileKind>(state.kind));
  file->set_read(probe.read() && state.kind != FileKind::kMissing &&
                 state.kind != FileKind::kDirectory);
  if (file->read() && state.digest) file->set_digest(state.digest->bytes());
}

// NVRTC stats the names of its in-memory files, and their folders, in every compile. That only
// serves to recognise them among the files that it includes from the disk.
bool JobFiles::ClientFilesMatter() const {
  if (opened_client_path_) return true;
  const records::Compile& compile = job_.task.compile();
  const std::string folder(absl::StripSuffix(FolderOf(compile.name()), "/"));
  absl::flat_hash_set<std::string> routine = {compile.name(), folder, ".",
                                              compile.working_directory(),
                                              compile.working_directory() + "/" + folder};
  for (const records::Header& header : compile.headers()) routine.insert(header.name());
  return !std::ranges::all_of(recipe_.client_files().files(), [&](const records::File& file) {
    return routine.contains(file.path());
  });
}

}  // namespace cubind
