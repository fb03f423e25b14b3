#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <random>

#include "base/os/file.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/entry_filter.h"
#include "cli/progress.h"
#include "client/connection.h"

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
      file_ = UniqueFd(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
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
  absl::Status Failure() const {
    return ErrnoStatus(absl::StatusCode::kInvalidArgument, "cannot write " + Printable(path_));
  }

  std::string path_;
  std::string temporary_;
  UniqueFd file_;
  uint64_t size_ = 0;
};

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
  if (const absl::Status committed = file.Commit(); !committed.ok()) return Fail(committed);
  if (counts->skipped_entries() > 0) {
    std::cerr << "cubind: entries left out: " << counts->skipped_entries()
              << ", which are half evicted or not served; `cubind show KEY` says why\n";
  }
  out << "Entries exported: " << counts->entries() << " (" << FormatByteSize(file.size()) << ")\n";
  return kDone;
}

}  // namespace cubind::cli
