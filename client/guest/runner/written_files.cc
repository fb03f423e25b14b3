#include "client/guest/runner/written_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/plain/files.h"
#include "client/guest/runner/outputs.h"

namespace cubind::runner {
namespace {

namespace fs = std::filesystem;
using Manner = OutputFile::Manner;

constexpr char kOtherFiles[] = "the tool writes other files than its outputs; it wrote ";
constexpr char kUnusualWrite[] = "an output that is written in an unusual way";
constexpr size_t kMaxFollowedLinks = 40;

std::string NameIn(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// The same for every spelling of a path. A link at its end is not followed.
std::string PlaceOf(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error);
  return error ? path : folder / path.filename();
}

bool Exists(const std::string& path) {
  struct stat info {};
  return lstat(path.c_str(), &info) == 0;
}

// These large ones come from the preprocessed text and go into the output, which are both kept.
bool ShowsNothingNew(const std::string& name) {
  return name.find(".cudafe1.") != std::string::npos || name.ends_with(".fatbin.c") ||
         name.ends_with(".s");
}

}  // namespace

WrittenFiles::WrittenFiles(const std::vector<OutputFile>& outputs) : outputs_(Describe(outputs)) {
  for (const std::string& place : PlacesOfOutputs()) names_.insert(NameIn(place));
}

std::vector<WrittenFiles::Output> WrittenFiles::Describe(const std::vector<OutputFile>& files) {
  std::vector<Output> outputs;
  for (const OutputFile& file : files) {
    std::vector<std::string> places = {PlaceOf(file.path)};
    while (places.size() < kMaxFollowedLinks) {
      std::error_code error;
      const fs::path link = places.back();
      const fs::path target = fs::read_symlink(link, error);
      if (error) break;
      places.push_back(PlaceOf(link.parent_path() / target));
    }
    outputs.push_back({file, std::move(places)});
  }
  return outputs;
}

std::vector<std::string> WrittenFiles::PlacesOfOutputs() const {
  std::vector<std::string> places;
  for (const Output& output : outputs_) {
    places.insert(places.end(), output.places.begin(), output.places.end());
  }
  return places;
}

WrittenFiles::Output* WrittenFiles::OutputAt(const std::string& place) {
  const auto found = std::ranges::find_if(
      outputs_, [&](const Output& output) { return std::ranges::count(output.places, place) > 0; });
  return found == outputs_.end() ? nullptr : &*found;
}

bool WrittenFiles::IsOwn(const std::string& path) const {
  if (std::ranges::any_of(made_folders_, [&](auto& folder) { return path.starts_with(folder); })) {
    return true;
  }
  if (!names_.contains(NameIn(path))) return false;
  const std::string place = PlaceOf(path);
  return made_.contains(place) || std::ranges::count(PlacesOfOutputs(), place) > 0;
}

bool WrittenFiles::IsTemporaryFolder(const std::string& folder) const {
  const std::string start = PlaceOf(folder + "/tmpxft_");
  const auto next = made_.lower_bound(start);
  return next != made_.end() && next->first.starts_with(start);
}

void WrittenFiles::Look(pid_t thread, const std::string& path) {
  if (Output* output = OutputAt(PlaceOf(path))) output->onlookers.insert(thread);
}

void WrittenFiles::Read(const std::string& path) {
  const Output* output = OutputAt(PlaceOf(path));
  if (output != nullptr && !output->is_written) Object("the tool reads its own output");
}

void WrittenFiles::Open(pid_t thread, const std::string& path, uint64_t flags, uint64_t mode) {
  Output* output = OutputAt(PlaceOf(path));
  if (output == nullptr) return Claim(path, mode);
  guard_.NoteWrite(thread, output->is_removed ? output->places.front() : output->places.back());
  if (std::exchange(output->is_written, true)) return;
  if ((flags & O_TRUNC) == 0) Object(kUnusualWrite);
  NoteCreation(*output, mode);
  // A program that finds nothing there cannot show that it would remove it. But one that writes in
  // place has no reason to look first.
  struct stat info {};
  const bool is_kept = stat(path.c_str(), &info) == 0 && info.st_size != 0;
  if (!output->is_removed && !is_kept && output->onlookers.contains(thread)) {
    output->file.manner = Manner::kRemoveUnlessEmpty;
  }
}

void WrittenFiles::NoteCreation(Output& output, uint64_t mode) {
  if (mode == 0777 && &output == &outputs_.back()) {
    output.file.mode = OutputFile::Mode::kCreatedExecutable;
  } else if (mode != 0666) {
    Object(kUnusualWrite);
  }
}

void WrittenFiles::ChangeMode(const std::string& path, uint64_t mode) {
  Output* output = OutputAt(PlaceOf(path));
  if (output != &outputs_.back()) return Object(kOtherFiles + path);
  struct stat info {};
  if (!output->is_written || stat(path.c_str(), &info) != 0 ||
      mode != MadeExecutable(info.st_mode)) {
    Object(kUnusualWrite);
  }
  output->file.mode = OutputFile::Mode::kMadeExecutable;
}

void WrittenFiles::MakeFolder(const std::string& path) {
  Claim(path, 0);
  made_folders_.push_back(path + "/");
}

void WrittenFiles::Remove(const std::string& path) {
  const std::string place = PlaceOf(path);
  if (Output* output = OutputAt(place)) {
    if (place != output->places.front()) Object(kOtherFiles + path);
    if (output->is_written || std::exchange(output->is_removed, true)) return;
    struct stat info {};
    const bool is_full = stat(path.c_str(), &info) == 0 && info.st_size != 0;
    output->file.manner =
        is_full && !output->onlookers.empty() ? Manner::kRemoveUnlessEmpty : Manner::kRemove;
    return;
  }
  Claim(path, 0);
  if (!made_.contains(place) || ShowsNothingNew(NameIn(path))) return;
  if (std::optional<std::string> content = ReadRegularFile(path); content && !content->empty()) {
    intermediates_.push_back({NameIn(path), *std::move(content)});
  }
}

void WrittenFiles::Rename(pid_t thread, const std::string& from, const std::string& to) {
  const auto source = made_.find(PlaceOf(from));
  if (source == made_.end()) return Object(kOtherFiles + from);
  Output* output = OutputAt(PlaceOf(to));
  if (output == nullptr) return Claim(to, source->second);
  NoteCreation(*output, source->second);
  // clang closes the file after it has renamed it.
  for (int events = 0; events < 2; ++events) guard_.NoteWrite(thread, output->places.front());
  output->file.manner = Manner::kRemove;
  output->is_written = output->is_removed = true;
}

void WrittenFiles::Claim(const std::string& path, uint64_t mode) {
  const std::string place = PlaceOf(path);
  if (made_.contains(place)) return;
  if (Exists(path)) return Object(kOtherFiles + path);
  made_[place] = mode;
  names_.insert(NameIn(path));
}

std::string WrittenFiles::Finish(ToolReport& report) {
  for (const auto& [place, mode] : made_) {
    if (Exists(place)) Object(kOtherFiles + place);
  }
  for (Output& output : outputs_) {
    std::optional<std::string> content = ReadRegularFile(output.file.path);
    if (!output.is_written || !content) Object("an output is missing; it is " + output.file.path);
    output.file.content = std::move(content).value_or("");
    report.outputs.files.push_back(std::move(output.file));
  }
  if (!guard_.IsUntouched()) Object("another process wrote to an output meanwhile");
  report.intermediates = std::move(intermediates_);
  return obstacle_;
}

void WrittenFiles::Object(const std::string& reason) {
  if (obstacle_.empty()) obstacle_ = reason;
}

}  // namespace cubind::runner
