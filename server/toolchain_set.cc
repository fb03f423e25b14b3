#include "server/toolchain_set.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/version.h"

namespace cubind {
namespace {

// Each holds a process. Beyond this many, the oldest that a client named makes room.
constexpr size_t kMaxSlots = 16;
constexpr absl::Duration kRetryPeriod = absl::Seconds(10);

bool SameFile(const std::string& a, const std::string& b) {
  return a == b || (!a.empty() && FileStamp::OfPath(a) == FileStamp::OfPath(b));
}

bool IsPinnedBy(const v1::ToolchainInfo& info, const std::string& pin) {
  return pin.empty() || absl::StartsWith(pin, "/") ||
         absl::StartsWith(info.version() + ".", pin + ".") ||
         (pin.size() >= 4 && absl::StartsWith(info.id(), pin));
}

// Why a toolchain cannot serve a request, or "" if it can.
std::string Objection(const Toolchain& toolchain, const v1::ToolchainChoice& choice,
                      const ToolchainNeeds& needs) {
  const v1::ToolchainInfo& info = toolchain.info();
  if (!IsPinnedBy(info, choice.pin()))
    return absl::StrCat("is not the pinned '", choice.pin(), "'");
  if (needs.compiler && info.nvrtc_identity().empty()) return "has no NVRTC";
  if (needs.linker && info.nvjitlink_identity().empty()) return "has no nvJitLink";
  if (!choice.library_identity().empty() &&
      choice.library_identity() !=
          (needs.linker ? info.nvjitlink_identity() : info.nvrtc_identity())) {
    return "is another build than the client's";
  }
  const int driver = choice.driver_version();
  if (driver != 0 && (needs.gives_ptx ? toolchain.version() > driver
                                      : toolchain.version() / 1000 > driver / 1000)) {
    return absl::StrCat("gives ", needs.gives_ptx ? "PTX" : "code",
                        " that the client's driver, for CUDA ", CudaVersionText(driver),
                        ", cannot load");
  }
  return "";
}

std::string UnknownTarget(const Toolchain& toolchain, absl::Span<const Arch> targets) {
  const auto& known = toolchain.info().architectures();
  for (const Arch& target : targets) {
    if (known.empty() || std::count(known.begin(), known.end(), target.number) > 0) continue;
    return absl::StrCat("unknown target ", target.Name(), "; CUDA ", toolchain.info().version(),
                        " builds for sm_", absl::StrJoin(known, ", sm_"));
  }
  return "";
}

}  // namespace

absl::StatusOr<std::shared_ptr<Toolchain>> ToolchainSet::Slot::Current() {
  const absl::MutexLock lock(&mutex_);
  if (toolchain_.ok() ? !(*toolchain_)->HasChanged()
                      : absl::Now() < next_try_ && StampsOf(layout_) == failed_stamps_) {
    return toolchain_;
  }
  failed_stamps_ = StampsOf(layout_);
  toolchain_ = Toolchain::Load(layout_);
  if (toolchain_.ok()) {
    const v1::ToolchainInfo& info = (*toolchain_)->info();
    LogInfo(absl::StrCat("loaded toolchain ", info.id(), ", CUDA ", info.version(), " in ",
                         layout_.folder));
  } else {
    toolchain_ = absl::FailedPreconditionError(absl::StrCat(
        "the toolchain in ", layout_.folder, " does not work: ", toolchain_.status().message()));
    next_try_ = absl::Now() + kRetryPeriod;
  }
  return toolchain_;
}

absl::StatusOr<std::unique_ptr<ToolchainSet>> ToolchainSet::Load(const Config& config) {
  std::unique_ptr<ToolchainSet> set(new ToolchainSet(config.on_demand));
  for (const std::string& folder : config.toolchains) {
    CUBIND_RETURN_IF_ERROR(set->Offer(folder, config.workers));
  }
  if (config.toolchains.empty()) {
    const absl::StatusOr<std::string> folder = DefaultToolchainFolder();
    set->no_default_ = folder.ok() ? set->Offer(*folder, config.workers) : folder.status();
    if (!config.on_demand) CUBIND_RETURN_IF_ERROR(set->no_default_);
  }
  return set;
}

absl::Status ToolchainSet::Offer(const std::string& folder, size_t workers) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ToolchainLayout> layouts, FindToolchains(folder));
  for (const ToolchainLayout& layout : layouts) {
    auto slot = std::make_shared<Slot>(layout, true);
    CUBIND_ASSIGN_OR_RETURN(const std::shared_ptr<Toolchain> toolchain, slot->Current());
    // More are forked as they are needed, in a few milliseconds each.
    toolchain->ForkIdleWorkers(std::min<size_t>(workers, 8));
    const absl::MutexLock lock(&mutex_);
    slots_.push_back(std::move(slot));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Toolchain>> ToolchainSet::Choose(const v1::ToolchainChoice& choice,
                                                                const ToolchainNeeds& needs) {
  CUBIND_ASSIGN_OR_RETURN(const Slots candidates, Candidates(choice, needs));
  std::shared_ptr<Toolchain> best;
  std::vector<std::string> objections;
  std::string unknown_target;
  for (const std::shared_ptr<Slot>& slot : candidates) {
    const absl::StatusOr<std::shared_ptr<Toolchain>> current = slot->Current();
    if (!current.ok()) {
      objections.emplace_back(current.status().message());
    } else if (const std::string objection = Objection(**current, choice, needs);
               !objection.empty()) {
      const v1::ToolchainInfo& info = (*current)->info();
      objections.push_back(absl::StrCat("CUDA ", info.version(), " (", info.id(), ") ", objection));
    } else if (std::string unknown = UnknownTarget(**current, needs.targets); !unknown.empty()) {
      unknown_target = std::move(unknown);
    } else if (!best || (*current)->version() > best->version()) {
      best = *current;
    }
  }
  if (best) return best;
  if (!unknown_target.empty()) return absl::InvalidArgumentError(unknown_target);
  if (objections.empty() && !no_default_.ok()) return no_default_;
  return absl::FailedPreconditionError("no toolchain fits: " + absl::StrJoin(objections, "; "));
}

absl::StatusOr<ToolchainSet::Slots> ToolchainSet::Candidates(const v1::ToolchainChoice& choice,
                                                             const ToolchainNeeds& needs) {
  const std::string& library = choice.library_path();
  if (!library.empty() && takes_paths_) {
    ToolchainLayout layout{std::string(FolderOf(library))};
    (needs.linker ? layout.nvjitlink : layout.nvrtc) = library;
    CUBIND_ASSIGN_OR_RETURN(std::shared_ptr<Slot> slot, SlotFor(layout));
    return Slots{std::move(slot)};
  }
  if (!library.empty() && choice.library_identity().empty()) {
    return absl::FailedPreconditionError("this server loads no library that a client names");
  }
  Slots slots = AllSlots();
  if (!absl::StartsWith(choice.pin(), "/")) {
    std::erase_if(slots, [&](const auto& slot) {
      return !slot->is_offered() && choice.library_identity().empty();
    });
    return slots;
  }
  if (takes_paths_) {
    CUBIND_ASSIGN_OR_RETURN(const std::vector<ToolchainLayout> layouts,
                            FindToolchains(choice.pin()));
    slots.clear();
    for (const ToolchainLayout& layout : layouts) {
      CUBIND_ASSIGN_OR_RETURN(slots.emplace_back(), SlotFor(layout));
    }
    return slots;
  }
  std::erase_if(slots, [&](const auto& slot) {
    return !absl::StartsWith(slot->layout().folder + "/", choice.pin() + "/");
  });
  if (!slots.empty()) return slots;
  return absl::FailedPreconditionError(absl::StrCat(
      "this server offers no toolchain in ", choice.pin(), "; `cubind doctor` lists those it has"));
}

// Takes a slot that already has the layout's libraries, so that they are not loaded twice.
absl::StatusOr<std::shared_ptr<ToolchainSet::Slot>> ToolchainSet::SlotFor(
    const ToolchainLayout& layout) {
  const absl::MutexLock lock(&mutex_);
  for (const std::shared_ptr<Slot>& slot : slots_) {
    const ToolchainLayout& known = slot->layout();
    if ((layout.nvrtc.empty() || SameFile(known.nvrtc, layout.nvrtc)) &&
        (layout.nvjitlink.empty() || SameFile(known.nvjitlink, layout.nvjitlink)) &&
        (layout.include_folders.empty() || layout.include_folders == known.include_folders)) {
      return slot;
    }
  }
  if (slots_.size() >= kMaxSlots) {
    const auto oldest =
        std::ranges::find_if(slots_, [](const auto& slot) { return !slot->is_offered(); });
    if (oldest == slots_.end())
      return absl::FailedPreconditionError("too many toolchains are loaded");
    slots_.erase(oldest);
  }
  return slots_.emplace_back(std::make_shared<Slot>(layout, false));
}

void ToolchainSet::Describe(v1::Description& description) {
  if (!no_default_.ok()) description.add_problems(std::string(no_default_.message()));
  for (const std::shared_ptr<Slot>& slot : AllSlots()) {
    const absl::StatusOr<std::shared_ptr<Toolchain>> toolchain = slot->Current();
    if (toolchain.ok()) {
      *description.add_toolchains() = (*toolchain)->info();
    } else if (slot->is_offered()) {
      description.add_problems(std::string(toolchain.status().message()));
    }
  }
}

ToolchainSet::Slots ToolchainSet::AllSlots() {
  const absl::MutexLock lock(&mutex_);
  return slots_;
}

}  // namespace cubind
