#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <random>

#include "base/os/file.h"
#include "base/os/pack_times_path.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/entry_filter.h"
#include "cli/progress.h"
#include "client/service/connection.h"
#include "client/service/own_daemon.h"

namespace cubind::cli {
namespace {

// Takes the place of its path only once it is whole. A pipe or device is written to directly.
class PackFile {
 public:
  explicit PackFile(std::string path) : path_(std::move(path)) {}
  PackFile(const PackFile&) = delete;
  ~PackFile() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  absl::Status Open() {
    struct stat info {};
    if (path_ == "-") {
      file_ = UniqueFd(dup(STDOUT_FILENO));
    } else if (stat(path_.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
      file_ = UniqueFd(open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    } else {
      path_ = RealPath(path_).value_or(path_);
      std::random_device random;
      temporary_ = absl::StrCat(FolderOf(path_), ".cubind-", absl::Hex(random()),
                                absl::Hex(random()), ".tmp");
      file_ = UniqueFd(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            info.st_nlink > 0 ? 0600 : 0664));
      if (info.st_nlink > 0 && file_.valid()) KeepAccessOf(info);
    }
    return file_.valid() ? absl::OkStatus() : Failure();
  }

  absl::Status Write(uint64_t offset, absl::string_view bytes) {
    if (offset != size_ &&
        (ftruncate(file_.get(), 0) != 0 || lseek(file_.get(), 0, SEEK_SET) != 0)) {
      return absl::AbortedError("the server went away in the middle of the pack");
    }
    size_ = offset + bytes.size();
    return WriteAll(file_.get(), bytes) ? absl::OkStatus() : Failure();
  }

  absl::Status Commit() {
    if (temporary_.empty()) return absl::OkStatus();
    if (fsync(file_.get()) != 0 || rename(temporary_.c_str(), path_.c_str()) != 0) return Failure();
    temporary_.clear();
    return absl::OkStatus();
  }

  uint64_t size() const { return size_; }
  bool is_stream() const { return temporary_.empty(); }

 private:
  void KeepAccessOf(const struct stat& old) const {
    const bool has_group = fchown(file_.get(), old.st_uid, old.st_gid) == 0 ||
                           fchown(file_.get(), -1, old.st_gid) == 0;
    // What one group was allowed is not for another.
    const mode_t others = old.st_mode & S_IRWXO;
    fchmod(file_.get(),
           has_group ? old.st_mode & 0777 : (old.st_mode & S_IRWXU) | others << 3 | others);
  }

  absl::Status Failure() const {
    return ErrnoStatus(absl::StatusCode::kInvalidArgument, "cannot write " + Printable(path_));
  }

  std::string path_;
  std::string temporary_;
  UniqueFd file_;
  uint64_t size_ = 0;
};

bool IsSameFile(const std::string& one, const std::string& other) {
  std::error_code ignored;
  return std::filesystem::equivalent(one, other, ignored);
}

// Fails if CUBIND_PACKS has the file merged into itself, and the server has not read it whole.
absl::Status CheckNothingIsLost(const std::string& path, const v1::ExportResponse& done) {
  const std::optional<FileStamp> old = FileStamp::OfPath(path);
  if (!old || old->size == 0) return absl::OkStatus();
  const std::vector<std::string> named = NamedPacks();
  const auto is_it = [&](const std::string& pack) { return IsSameFile(pack, path); };
  const auto has_it = [&](const std::string& place) {
    return is_it(place) || is_it(absl::StrCat(place, "/", FileNameOf(path)));
  };
  if (std::ranges::none_of(named, has_it) || std::ranges::any_of(done.sound_packs(), is_it)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Printable(path),
                   " is left as it is: it is in CUBIND_PACKS, but could not be read whole, so "
                   "its entries would be lost; export to another file, or remove this one"));
}

// A server of an earlier release sends none.
void WriteTimes(const std::string& pack_path, const std::string& times) {
  if (times.empty()) return;
  if (const absl::Status written = WriteFile(PathOfTimes(pack_path), times); !written.ok()) {
    std::cerr << "cubind: warning: the pack's hits will show no seconds saved: "
              << Printable(written.message()) << "\n";
  }
}

}  // namespace

int Export(const Arguments& arguments) {
  CommandLine line("export",
                   "Write the entries that `cubind list` shows to one file, a pack. CUBIND_PACKS "
                   "serves from it in place, and `cubind import` copies it in.");
  std::string path;
  bool with_sources = false;
  line.Add("FILE", "", path, "The pack to write, or - for standard output");
  line.AddSwitch("--with-sources", with_sources,
                 "Add the sources, headers and fragments, which `cubind warm` needs");
  FilterFlags flags(line);
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  const absl::StatusOr<v1::EntryFilter> filter = flags.Read();
  if (!filter.ok()) return Fail(filter.status());
  v1::ExportRequest request;
  *request.mutable_filter() = *filter;
  request.set_with_sources(with_sources);
  PackFile file(path);
  if (const absl::Status opened = file.Open(); !opened.ok()) return Fail(opened);
  std::ostream& out = file.is_stream() ? std::cerr : std::cout;
  const absl::StatusOr<v1::ExportResponse> counts = [&] {
    const Progress progress("exporting");
    return Connection(line.settings())
        .Export(request, [&](uint64_t offset, absl::string_view bytes) {
          return file.Write(offset, bytes);
        });
  }();
  if (!counts.ok()) return Fail(counts.status());
  const absl::Status kept = file.is_stream() ? absl::OkStatus() : CheckNothingIsLost(path, *counts);
  if (!kept.ok()) return Fail(kept);
  // First, since a daemon reads them when the pack changes.
  if (!file.is_stream()) WriteTimes(path, counts->build_times());
  if (const absl::Status committed = file.Commit(); !committed.ok()) return Fail(committed);
  if (counts->skipped_entries() > 0) {
    std::cerr << "cubind: entries left out: " << counts->skipped_entries()
              << ", which are half evicted or not served; `cubind show KEY` says why\n";
  }
  if (counts->entries() == 0) {
    std::cerr << "cubind: warning: the pack has no entries. A framework's own cache may have "
                 "served the program, so run it with an empty home folder; `cubind list` shows "
                 "what there is\n";
  }
  out << "Entries exported: " << counts->entries() << " (" << FormatByteSize(file.size()) << ")\n";
  return kDone;
}

}  // namespace cubind::cli
