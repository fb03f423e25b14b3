#include "server/toolchain.h"

#include <algorithm>
#include <filesystem>
#include <future>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/library_identity.h"
#include "base/version.h"
#include "base/virtual_path.h"

namespace cubind {
namespace {

// Compiles only if the library's file calls are all seen, identities of files included.
constexpr absl::string_view kTrialSource =
    "#include \"/one.h\"\n#include \"/alias.h\"\n__device__ Trial trial();";
constexpr absl::string_view kTrialHeader = "#pragma once\nstruct Trial {};\n";

absl::StatusOr<std::string> IdentityOf(const std::string& library) {
  if (library.empty()) return "";
  CUBIND_ASSIGN_OR_RETURN(const Digest identity, IdentifyLibrary(library));
  return identity.bytes();
}

}  // namespace

std::vector<std::pair<std::string, std::optional<FileStamp>>> StampsOf(
    const ToolchainLayout& layout) {
  std::vector<std::pair<std::string, std::optional<FileStamp>>> stamps;
  for (const std::string& library : {layout.nvrtc, layout.nvjitlink}) {
    if (library.empty()) continue;
    for (const std::string& file : FilesOfLibrary(library))
      stamps.emplace_back(file, FileStamp::OfPath(file));
  }
  return stamps;
}

absl::StatusOr<std::shared_ptr<Toolchain>> Toolchain::Load(const ToolchainLayout& layout) {
  auto toolchain = std::make_shared<Toolchain>(layout);
  auto identified = std::async(std::launch::async, &Toolchain::Identify, toolchain.get());
  const auto parent = toolchain->LiveParent();
  CUBIND_RETURN_IF_ERROR(identified.get());
  CUBIND_RETURN_IF_ERROR(parent.status());

  const worker::Hello& hello = (*parent)->hello();
  v1::ToolchainInfo& info = toolchain->info_;
  toolchain->version_ = hello.version();
  toolchain->makes_pch_ = hello.makes_pch();
  info.set_version(CudaVersionText(hello.version()));
  info.set_folder(layout.folder);
  *info.mutable_architectures() = hello.architectures();
  for (const std::string& folder : layout.include_folders) info.add_include_folders(folder);
  CUBIND_RETURN_IF_ERROR(toolchain->RunTrial());
  if (toolchain->HasChanged())
    return absl::AbortedError("its libraries changed as they were loaded");
  return toolchain;
}

Toolchain::Toolchain(const ToolchainLayout& layout) : layout_(layout), stamps_(StampsOf(layout)) {}

bool Toolchain::HasChanged() const {
  return std::ranges::any_of(
      stamps_, [](const auto& file) { return FileStamp::OfPath(file.first) != file.second; });
}

bool Toolchain::MatchesMarkers(const google::protobuf::RepeatedPtrField<std::string>& markers) {
  if (markers.empty()) return true;
  FileObserver observer(header_digests_);
  for (const std::string& folder : layout_.include_folders) {
    const std::optional<Digest> own = observer.Observe(folder + "/cuda_runtime_api.h", true).digest;
    if (own) return std::count(markers.begin(), markers.end(), own->bytes()) == markers.size();
  }
  return false;
}

std::optional<std::string> Toolchain::RealHeaderPath(absl::string_view path) const {
  path = absl::StripPrefix(path, kToolkitPrefix);
  const absl::string_view number = path.substr(0, path.find('/'));
  size_t index = 0;
  if (!absl::SimpleAtoi(number, &index) || index >= layout_.include_folders.size())
    return std::nullopt;
  std::string rest(path.substr(number.size()));
  if (absl::StrContains(rest, "..")) {
    rest = "/" + std::filesystem::path("." + rest).lexically_normal().string();
    if (absl::StartsWith(rest, "/..")) return std::nullopt;
  }
  return layout_.include_folders[index] + rest;
}

std::string Toolchain::WithRealHeaderPaths(absl::string_view log) const {
  if (!absl::StrContains(log, kToolkitPrefix)) return std::string(log);
  std::vector<std::pair<std::string, std::string>> folders;
  for (const std::string& folder : layout_.include_folders) {
    folders.emplace_back(absl::StrCat(kToolkitPrefix, folders.size(), "/"), folder + "/");
  }
  return absl::StrReplaceAll(log, folders);
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> Toolchain::TakeWorker() {
  while (true) {
    std::unique_ptr<WorkerProcess> worker;
    {
      const absl::MutexLock lock(&idle_mutex_);
      if (idle_.empty()) break;
      worker = std::move(idle_.back());
      idle_.pop_back();
    }
    if (worker->IsAlive()) return worker;
  }
  CUBIND_ASSIGN_OR_RETURN(std::shared_ptr<WorkerParent> parent, LiveParent());
  return WorkerProcess::Fork(std::move(parent));
}

void Toolchain::ReturnWorker(std::unique_ptr<WorkerProcess> worker) {
  const absl::MutexLock lock(&idle_mutex_);
  idle_.push_back(std::move(worker));
}

void Toolchain::ForkIdleWorkers(size_t count) {
  std::vector<std::unique_ptr<WorkerProcess>> workers;
  while (workers.size() < count) {
    auto worker = TakeWorker();
    if (!worker.ok()) break;
    workers.push_back(*std::move(worker));
  }
  // The one that ran the trial is the warmest, and goes on top.
  for (; !workers.empty(); workers.pop_back()) ReturnWorker(std::move(workers.back()));
}

void Toolchain::EndIdleWorkersBeyond(size_t count) {
  const absl::MutexLock lock(&idle_mutex_);
  if (idle_.size() > count) idle_.resize(count);
}

absl::Status Toolchain::Identify() {
  auto linker = std::async(std::launch::async, IdentityOf, layout_.nvjitlink);
  CUBIND_ASSIGN_OR_RETURN(*info_.mutable_nvrtc_identity(), IdentityOf(layout_.nvrtc));
  CUBIND_ASSIGN_OR_RETURN(*info_.mutable_nvjitlink_identity(), linker.get());
  const Digest id = Hasher()
                        .Field("nvrtc", info_.nvrtc_identity())
                        .Field("nvjitlink", info_.nvjitlink_identity())
                        .Finish();
  info_.set_id(id.Hex().substr(0, 16));
  return absl::OkStatus();
}

absl::Status Toolchain::RunTrial() {
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<WorkerProcess> worker, TakeWorker());
  info_.set_seccomp(worker->sandbox().seccomp());
  info_.set_landlock(worker->sandbox().landlock());
  if (!layout_.nvrtc.empty()) {
    worker::Job job;
    job.set_target(absl::StrCat("sm_", info_.architectures(0)));
    job.mutable_compile()->set_name("trial.cu");
    job.mutable_compile()->set_working_directory("/");
    const auto answer = [](const v1::Probe& probe) -> absl::StatusOr<FileAnswer> {
      const bool exists = probe.path() == "/one.h" || probe.path() == "/alias.h";
      return exists ? FileAnswer{FileKind::kRegular, 1, kTrialHeader} : FileAnswer();
    };
    CUBIND_ASSIGN_OR_RETURN(const WorkerResult result, worker->Run(job, {kTrialSource}, Limits(),
                                                                   {answer, [] { return true; }}));
    if (result.done.verdict() != worker::Done::SUCCEEDED) {
      return absl::FailedPreconditionError("a trial compile in the sandbox failed: " +
                                           result.done.log());
    }
  }
  ReturnWorker(std::move(worker));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<WorkerParent>> Toolchain::LiveParent() {
  const absl::MutexLock lock(&parent_mutex_);
  if (!parent_ || !parent_->IsAlive()) {
    CUBIND_ASSIGN_OR_RETURN(parent_, WorkerParent::Start(layout_.nvrtc, layout_.nvjitlink));
  }
  return parent_;
}

}  // namespace cubind
