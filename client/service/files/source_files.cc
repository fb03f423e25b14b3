#include "client/service/files/source_files.h"

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/manifest/held_names.h"
#include "base/os/file.h"
#include "base/status.h"
#include "client/service/files/observation.h"

namespace cubind {
namespace {

// A scan follows every branch of every #if. Beyond this, the compile has to ask.
constexpr size_t kMaxScannedFiles = 10'000;
constexpr int kMaxListedNames = 4'096;

}  // namespace

SourceFiles::SourceFiles(MappedSource source, ClientDisk& disk, bool is_trusted,
                         const std::vector<std::string>& allow_paths, bool accepts_paths)
    : source_(std::move(source)),
      disk_(disk),
      is_trusted_(is_trusted),
      allow_paths_(allow_paths),
      accepts_paths_(accepts_paths) {
  disk_.Grant(source_.spec().text);
  for (const SourceSpec::Header& header : source_.spec().headers) disk_.Grant(header.text);
}

v1::Source SourceFiles::Message() {
  v1::Source message = source_.message();
  if (message.strict()) return message;
  for (const std::string& folder : source_.include_folders()) {
    const std::string marker = source_.Resolve(folder + "cuda_runtime_api.h").value_or("");
    if (const auto digest = disk_.Observe(marker, true).digest) {
      message.add_toolkit_markers(digest->bytes());
    }
  }
  return message;
}

Digest SourceFiles::Confirm(const v1::ProbeList& list) {
  known_.reserve(list.probes_size());
  ManifestHasher hasher;
  for (const v1::Probe& probe : list.probes()) {
    hasher.Add(probe.path(), probe.read(), Look(probe).second.state);
  }
  return hasher.Finish();
}

v1::Observations SourceFiles::Offer() {
  // NVRTC stats these in every compile.
  const v1::Source& message = source_.message();
  const std::string folder(absl::StripSuffix(FolderOf(message.name()), "/"));
  for (const std::string& path : {message.name(), folder, message.working_directory()}) {
    Look(path, Need::kKind);
  }
  Look(".", Need::kKind);
  for (const v1::Header& header : message.headers()) Look(header.name(), Need::kKind);

  v1::Observations observations;
  for (v1::RealName& real : source_.RealNames()) *observations.add_real_names() = std::move(real);
  // The server asks this of a folder that lies in another.
  Look(absl::StrCat(FolderOf(message.name()), "."), Need::kKind);
  for (const std::string& include_folder : source_.include_folders()) {
    Look(std::string(absl::StripSuffix(include_folder, "/")), Need::kKind);
    Look(include_folder + ".", Need::kKind);
    List(include_folder, observations);
  }
  Scan();
  TellNews(observations);
  return observations;
}

v1::Observations SourceFiles::Answer(const v1::ProbeList& list) {
  v1::Observations observations;
  for (const v1::Probe& probe : list.probes()) {
    Entry& entry = Look(probe);
    const FileKind kind = entry.second.state.kind;
    // A stat is nearly always followed by a read.
    if (kind == FileKind::kRegular && list.probes_size() == 1) {
      Look(probe.path(), Need::kGuess);
    }
    if (kind == FileKind::kMissing) List(probe.path(), observations);
    entry.second.is_told = false;
    news_.push_back(&entry);
  }
  Scan();
  TellNews(observations);
  return observations;
}

absl::Status SourceFiles::Explain(const absl::Status& failure) const {
  const auto& problems = disk_.observer().problems();
  for (const auto& [path, known] : known_) {
    if (known.state.kind != FileKind::kUnreadable ||
        CauseOf(failure) != CauseOf(UnreadableFileError(path))) {
      continue;
    }
    const auto problem = problems.find(source_.Resolve(path).value_or(""));
    if (problem != problems.end()) return problem->second;
  }
  return absl::OkStatus();
}

bool SourceFiles::HidesNamesakes() const {
  if (source_.naming() == MappedSource::Naming::kReal) return false;
  const auto climbs = [](absl::string_view path) { return absl::StrContains(path, ".."); };
  const bool do_folders_climb =
      climbs(source_.spec().name) || std::ranges::any_of(source_.spec().options, climbs);
  absl::flat_hash_set<absl::string_view> names;
  for (const auto& [path, known] : known_) {
    if (known.state.kind != FileKind::kRegular) continue;
    if (do_folders_climb || climbs(path)) names.insert(FileNameOf(path));
  }
  if (names.empty()) return false;
  absl::flat_hash_map<std::string, uint64_t> files;
  std::error_code ignored;
  const std::filesystem::path here = std::filesystem::current_path(ignored);
  return std::ranges::any_of(known_, [&](const Entry& entry) {
    const FileState& state = entry.second.state;
    if (state.kind != FileKind::kRegular || !names.contains(FileNameOf(entry.first))) return false;
    const std::string text = (here / source_.Resolve(entry.first).value_or("")).lexically_normal();
    return files.try_emplace(text, state.identity).first->second != state.identity;
  });
}

bool SourceFiles::HasLookedAtFiles() const {
  return std::ranges::any_of(
      known_, [](const Entry& entry) { return !PathCondition::FromPath(entry.first); });
}

SourceFiles::Entry& SourceFiles::Look(const v1::Probe& probe) {
  return Look(probe.path(), probe.read() ? Need::kContent : Need::kKind);
}

SourceFiles::Entry& SourceFiles::Look(const std::string& path, Need need, Reason reason) {
  const bool read = need != Need::kKind;
  const auto [position, is_new] = known_.try_emplace(path);
  Entry& entry = *position;
  Known& known = entry.second;
  const bool may_read_now = reason == Reason::kScanned && known.state.kind == FileKind::kWithheld;
  const bool needs_reading = read && !known.is_read && known.state.kind == FileKind::kRegular;
  if (!is_new && !needs_reading && !may_read_now) return entry;

  known.is_told = false;
  news_.push_back(&entry);
  if (const std::optional<PathCondition> held = PathCondition::FromPath(path)) {
    if (source_.Meets(*held, accepts_paths_)) known.state = StateOfHeld(path);
    return entry;
  }
  const std::optional<std::string> real = source_.Resolve(path);
  if (!real) return entry;
  // Where nothing could speak against reading it, one look does for both.
  const bool reads_at_once = need == Need::kContent && is_trusted_;
  known.state = disk_.Observe(*real, reads_at_once);
  if (!read || known.state.kind != FileKind::kRegular) return entry;
  if (reason == Reason::kScanned) {
    reached_.insert(known.state.identity);
  } else if (!MayGive(path, *real)) {
    known.state.kind = FileKind::kWithheld;
    return entry;
  }
  if (need == Need::kGuess && !disk_.MayGuess(known.state.size)) {
    if (reason == Reason::kScanned) postponed_.push_back(path);
    return entry;
  }
  known.is_read = true;
  if (!reads_at_once) known.state = disk_.Observe(*real, true);
  if (known.state.digest) {
    disk_.Grant(*known.state.digest, *real);
    unscanned_.push_back(&entry);
  }
  return entry;
}

bool SourceFiles::MayGive(const std::string& path, const std::string& real) {
  if (is_trusted_ || MemoryFolders::Covers(real) || Allowed().HasFile(real)) return true;
  const auto is_reached = [&] { return reached_.contains(known_.at(path).state.identity); };
  for (Scan(); !is_reached() && !postponed_.empty(); Scan()) {
    const std::string large = std::move(postponed_.back());
    postponed_.pop_back();
    Look(large, Need::kContent, Reason::kScanned);
  }
  return is_reached();
}

AllowedPaths& SourceFiles::Allowed() {
  if (allowed_) return *allowed_;
  AllowedPaths& allowed = allowed_.emplace();
  for (const std::string& path : allow_paths_) allowed.Add(path);
  for (const std::string& folder : source_.include_folders()) {
    allowed.Add(source_.Resolve(folder).value_or(""));
  }
  return allowed;
}

void SourceFiles::Scan() {
  if (!std::exchange(has_scanned_memory_, true)) ScanInMemoryTexts();
  for (; !unscanned_.empty() && scanned_.size() < kMaxScannedFiles; unscanned_.pop_front()) {
    const auto& [path, known] = *unscanned_.front();
    const std::string real = source_.Resolve(path).value_or("");
    // NVRTC stats the folder of each header.
    const uint64_t folder = Look(std::string(absl::StripSuffix(FolderOf(path), "/")), Need::kKind)
                                .second.state.identity;
    // Through "..", one file has endless names, and all lead to the same headers.
    if (!known.state.digest || !scanned_.emplace(known.state.identity, folder).second) continue;
    Follow(disk_.IncludesOf(real, *known.state.digest), path);
  }
}

void SourceFiles::ScanInMemoryTexts() {
  const SourceSpec& spec = source_.spec();
  for (const SourceSpec::Header& header : spec.headers) header_names_.insert(header.name);
  std::vector<Include> pre_includes;
  for (const std::string& name : source_.pre_includes()) pre_includes.push_back({name, true});
  Follow(std::make_shared<const std::vector<Include>>(std::move(pre_includes)), "");
  Follow(disk_.IncludesOf(spec.text), source_.message().name());
  for (const SourceSpec::Header& header : spec.headers) {
    Follow(disk_.IncludesOf(header.text), header.name);
  }
}

void SourceFiles::Follow(const Includes& includes, absl::string_view includer) {
  if (!includes) return;
  for (const Include& include : *includes) {
    if (header_names_.contains(include.name)) continue;
    if (absl::StartsWith(include.name, "/")) {
      Reach(include.name);
      continue;
    }
    bool is_found = include.is_quoted && Reach(absl::StrCat(FolderOf(includer), include.name));
    for (const std::string& folder : source_.include_folders()) {
      if (is_found && !include.is_next) break;
      is_found = Reach(folder + include.name);
    }
  }
}

bool SourceFiles::Reach(const std::string& path) {
  const FileState& state = Look(path, Need::kGuess, Reason::kScanned).second.state;
  if (state.kind == FileKind::kRegular) {
    reached_.insert(state.identity);
    return true;
  }
  // NVRTC tries a name that has no suffix with this one too.
  return !absl::StrContains(FileNameOf(path), '.') && Reach(path + ".stdh");
}

// Lists the deepest folder that exists on the way to a path. A compile that falls through to the
// server's toolkit would otherwise ask about each of its headers in each include folder.
void SourceFiles::List(absl::string_view missing_path, v1::Observations& observations) {
  for (absl::string_view folder = FolderOf(missing_path); !folder.empty();
       folder = FolderOf(folder.substr(0, folder.size() - 1))) {
    const std::optional<std::string> real = source_.Resolve(folder);
    if (!real || listed_.contains(folder)) return;
    const bool is_root = std::ranges::count(source_.include_folders(), folder) > 0;
    const FileKind kind = disk_.Observe(*real, false).kind;
    if (kind == FileKind::kUnreadable) return;
    const bool exists = kind == FileKind::kDirectory;
    if (!exists && !is_root) continue;
    listed_.emplace(folder);
    v1::Listing listing;
    listing.set_path(std::string(folder));
    if (const MemoryFolders::Node* node = disk_.FindInMemory(*real)) {
      listing.mutable_names()->Add(node->names.begin(), node->names.end());
      if (listing.names_size() <= kMaxListedNames) *observations.add_listings() = listing;
      return;
    }
    if (exists && !is_trusted_ && !Allowed().HasFolder(*real)) return;

    std::error_code error;
    for (std::filesystem::directory_iterator names(*real, error), end; !error && names != end;
         names.increment(error)) {
      if (listing.names_size() == kMaxListedNames) return;
      listing.add_names(names->path().filename().string());
    }
    if (!error || !exists) *observations.add_listings() = std::move(listing);
    return;
  }
}

void SourceFiles::TellNews(v1::Observations& observations) {
  for (Entry* entry : std::exchange(news_, {})) {
    auto& [path, known] = *entry;
    if (!std::exchange(known.is_told, true))
      *observations.add_files() = ObservationOf(path, known.state);
  }
}

}  // namespace cubind
