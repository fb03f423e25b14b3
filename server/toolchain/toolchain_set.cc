#include "server/toolchain/toolchain_set.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/cuda/handed_library.h"
#include "base/cuda/library_identity.h"
#include "base/log.h"
#include "base/net/metadata_names.h"
#include "base/plain/frame_socket.h"
#include "base/status.h"

namespace cubind {
namespace {

absl::Status Unseen(absl::string_view path) {
  return WithCause(
      absl::NotFoundError(absl::StrCat("the daemon does not see the client's build of ", path)),
      kLibraryUnseen);
}

absl::Status AsRefusal(const absl::Status& status) {
  return WithCause(absl::FailedPreconditionError(status.message()), CauseOf(status));
}

constexpr size_t kMaxNamed = 64;
constexpr absl::Duration kRetryPeriod = absl::Seconds(10);

// `folder` is a toolkit, or has toolkits in its folders.
absl::StatusOr<std::vector<ToolchainLayout>> FindAllIn(const std::string& folder) {
  absl::StatusOr<std::vector<ToolchainLayout>> own = FindToolchains(folder);
  if (own.ok()) return own;
  std::vector<ToolchainLayout> layouts;
  std::error_code error;
  for (std::filesystem::directory_iterator inner(folder, error), end; !error && inner != end;
       inner.increment(error)) {
    // A hidden one may be on its way in.
    if (inner->path().filename().string().starts_with('.')) continue;
    for (const ToolchainLayout& layout :
         FindToolchains(inner->path()).value_or(decltype(layouts)())) {
      if (std::ranges::count(layouts, layout.folder, &ToolchainLayout::folder) == 0)
        layouts.push_back(layout);
    }
  }
  std::ranges::sort(layouts, {}, &ToolchainLayout::folder);
  if (layouts.empty()) return own;
  return layouts;
}

// The same toolkit with the headers that it has now.
ToolchainLayout FoundAgain(const ToolchainLayout& layout) {
  const auto layouts = FindToolchains(layout.folder);
  for (const ToolchainLayout& now : layouts.value_or(std::vector<ToolchainLayout>())) {
    if (now.nvrtc == layout.nvrtc && now.nvjitlink == layout.nvjitlink) return now;
  }
  return layout;
}

// The path at which this process finds the client's build: the client's own, or that of a copy.
absl::StatusOr<std::string> Locate(const v1::ToolkitLibrary& library,
                                   const std::string& cache_folder, DigestMemo& digests) {
  if (library.path().empty()) return "";
  const Digest identity = Digest::FromBytes(library.identity()).value_or(Digest());
  for (const std::string& path :
       {library.path(), HandedLibraryPath(cache_folder, library.path(), identity)}) {
    if (const auto found = IdentifyLibrary(path, digests); found.ok() && *found == identity) {
      return path;
    }
  }
  return Unseen(library.path());
}

}  // namespace

absl::Status ToolchainSet::Start() {
  folders_ = config_.toolchains;
  if (folders_.empty()) {
    const absl::StatusOr<std::string> folder = DefaultToolchainFolder();
    no_default_ = folder.status();
    if (folder.ok()) folders_ = {*folder};
  }
  const absl::MutexLock lock(&mutex_);
  for (const std::string& folder : folders_) {
    const absl::StatusOr<std::vector<ToolchainLayout>> layouts = FindAllIn(folder);
    // The clients of an own daemon name their own toolkits, and most need none.
    if (!layouts.ok() && config_.on_demand) {
      no_default_ = layouts.status();
      continue;
    }
    CUBIND_RETURN_IF_ERROR(layouts.status());
    for (const ToolchainLayout& layout : *layouts) {
      Place& place = *offered_.emplace_back(std::make_shared<Place>());
      place.layout = layout;
      if (!config_.on_demand) CUBIND_RETURN_IF_ERROR(Current(place, false).status());
    }
  }
  return config_.on_demand ? absl::OkStatus() : no_default_;
}

Candidate ToolchainSet::Choose(const v1::ToolchainChoice& choice, const ToolchainNeeds& needs,
                               const Toolkits& toolkits, bool is_lookup) {
  Candidate chosen = ChooseNow(choice, needs, toolkits, is_lookup);
  if (chosen.ok() || config_.on_demand) return chosen;
  Rescan();
  return ChooseNow(choice, needs, toolkits, is_lookup);
}

void ToolchainSet::Rescan() {
  const absl::MutexLock one_at_a_time(&rescan_mutex_);
  for (const std::string& folder : folders_) {
    for (const ToolchainLayout& layout :
         FindAllIn(folder).value_or(std::vector<ToolchainLayout>())) {
      const auto is_it = [&](const std::shared_ptr<Place>& place) {
        return place->layout.nvrtc == layout.nvrtc && place->layout.nvjitlink == layout.nvjitlink;
      };
      if (std::ranges::any_of(Offered(), is_it)) continue;
      // It is tried first, or every request would wait for its trial.
      const std::shared_ptr<Place> added = Named(layout);
      if (!Current(*added, false).ok()) continue;
      const absl::MutexLock lock(&mutex_);
      std::erase_if(offered_,
                    [&](const auto& place) { return place->layout.folder == layout.folder; });
      offered_.push_back(added);
    }
  }
}

ToolchainSet::Places ToolchainSet::Offered() {
  const absl::MutexLock lock(&mutex_);
  return offered_;
}

Candidate ToolchainSet::ChooseNow(const v1::ToolchainChoice& choice, const ToolchainNeeds& needs,
                                  const Toolkits& toolkits, bool is_lookup) {
  CUBIND_ASSIGN_OR_RETURN(const Places places, PlacesFor(choice, toolkits));
  std::vector<Candidate> candidates;
  for (const std::shared_ptr<Place>& place : places) {
    const absl::Status status = candidates.emplace_back(Current(*place, is_lookup)).status();
    // Another may fit, but it would not be what the client means.
    if (absl::IsNotFound(status)) return AsRefusal(status);
  }
  return ChooseAmong(candidates, choice, needs);
}

absl::Status ToolchainSet::Describe(const Toolkits& toolkits, v1::Description& description) {
  if (!config_.on_demand) Rescan();
  const absl::StatusOr<Places> places = PlacesFor({}, toolkits);
  if (!places.ok()) description.add_problems(std::string(places.status().message()));
  for (const std::shared_ptr<Place>& place : places.value_or(Places())) {
    const Candidate current = Current(*place, false);
    absl::Status status = current.status();
    if (absl::IsNotFound(status)) return AsRefusal(status);
    if (current.ok()) {
      // What is remembered of a trial says nothing about this kernel's sandbox.
      Toolchain tried = **current;
      if (config_.on_demand) status = tried.Try(trial_);
      if (status.ok()) *description.add_toolchains() = tried.info;
    }
    if (!status.ok()) description.add_problems(std::string(status.message()));
  }
  return absl::OkStatus();
}

absl::StatusOr<ToolchainSet::Places> ToolchainSet::PlacesFor(const v1::ToolchainChoice& choice,
                                                             const Toolkits& toolkits) {
  const bool pins_folder = absl::StartsWith(choice.pin(), "/");
  Places places;
  if (!config_.on_demand) {
    if (!choice.library_path().empty() && choice.library_identity().empty()) {
      return absl::FailedPreconditionError("this server loads no library that a client names");
    }
    std::ranges::copy_if(Offered(), std::back_inserter(places), [&](const auto& place) {
      return !pins_folder || absl::StartsWith(place->layout.folder + "/", choice.pin() + "/");
    });
    if (!places.empty()) return places;
    return NoToolchainFits(absl::StrCat("this server offers no toolchain in ", choice.pin(),
                                        "; `cubind doctor` lists those it has"));
  }

  for (const v1::Toolkit& toolkit : toolkits) {
    places.push_back(Named(toolkit.SerializeAsString(), [&](Place& place) {
      place.claim = toolkit;
      place.layout.folder = toolkit.folder();
    }));
  }
  if (!places.empty()) return places;
  // The rest is for clients that name no toolkits: those of the first release, or that have none.
  if (!choice.library_path().empty()) {
    return Places{Named(choice.library_path(), [&](Place& place) {
      place.layout = ToolchainAround(choice.library_path());
    })};
  }
  if (pins_folder) {
    CUBIND_ASSIGN_OR_RETURN(const auto layouts, FindToolchains(choice.pin()));
    for (const ToolchainLayout& layout : layouts) places.push_back(Named(layout));
    return places;
  }
  places = Offered();
  if (places.empty()) return no_default_;
  return places;
}

std::shared_ptr<ToolchainSet::Place> ToolchainSet::Named(const std::string& name,
                                                         const std::function<void(Place&)>& fill) {
  const absl::MutexLock lock(&mutex_);
  const auto known = std::ranges::find(named_, name, &decltype(named_)::value_type::first);
  if (known != named_.end()) {
    named_.splice(named_.begin(), named_, known);
  } else {
    fill(*named_.emplace_front(name, std::make_shared<Place>()).second);
    if (named_.size() > kMaxNamed) named_.pop_back();
  }
  return named_.front().second;
}

std::shared_ptr<ToolchainSet::Place> ToolchainSet::Named(const ToolchainLayout& layout) {
  return Named(layout.nvrtc + '\0' + layout.nvjitlink,
               [&](Place& place) { place.layout = layout; });
}

Candidate ToolchainSet::Current(Place& place, bool is_lookup) {
  const absl::MutexLock lock(&place.mutex);
  const bool holds = place.toolchain.ok()
                         ? (is_lookup && place.claim) || !(*place.toolchain)->stamps.HasChanged()
                         : absl::Now() < place.next_try && !place.stamps_at_failure->HasChanged();
  if (holds) return place.toolchain;

  place.stamps_at_failure.emplace(place.layout);
  absl::StatusOr<Toolchain> toolchain = Identify(place);
  // The client may be about to hand its library over.
  if (place.claim && absl::IsNotFound(toolchain.status())) {
    place.next_try = absl::InfinitePast();
    return place.toolchain = toolchain.status();
  }
  const absl::Status status = !toolchain.ok()     ? toolchain.status()
                              : config_.on_demand ? toolchain->Learn(cache_, trial_)
                                                  : toolchain->Try(trial_);
  if (!status.ok()) {
    place.next_try = absl::Now() + kRetryPeriod;
    return place.toolchain = absl::FailedPreconditionError(absl::StrCat(
               "the toolchain in ", place.layout.folder, " does not work: ", status.message()));
  }
  LogInfo(absl::StrCat("found toolchain ", toolchain->info.id(), ", CUDA ", toolchain->release(),
                       " in ", place.layout.folder));
  return place.toolchain = std::make_shared<const Toolchain>(*std::move(toolchain));
}

absl::StatusOr<Toolchain> ToolchainSet::Identify(const Place& place) {
  if (!place.claim) return Toolchain::Identify(FoundAgain(place.layout), digests_);

  const v1::Toolkit& claim = *place.claim;
  ToolchainLayout layout{claim.folder()};
  CUBIND_ASSIGN_OR_RETURN(layout.nvrtc, Locate(claim.nvrtc(), config_.cache_folder, digests_));
  CUBIND_ASSIGN_OR_RETURN(layout.nvjitlink,
                          Locate(claim.nvjitlink(), config_.cache_folder, digests_));
  layout.include_folders.assign(claim.include_folders().begin(), claim.include_folders().end());
  CUBIND_ASSIGN_OR_RETURN(Toolchain toolchain, Toolchain::Identify(layout, digests_));
  if (toolchain.info.nvrtc_identity() != claim.nvrtc().identity() ||
      toolchain.info.nvjitlink_identity() != claim.nvjitlink().identity()) {
    return Unseen(claim.folder());
  }
  toolchain.headers.marker = claim.marker();
  toolchain.headers.are_on_client =
      !claim.file_system().empty() && claim.file_system() != FileSystemView();
  return toolchain;
}

}  // namespace cubind
