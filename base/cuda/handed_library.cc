#include "base/cuda/handed_library.h"

#include <stdlib.h>

#include <filesystem>
#include <map>

#include "base/cuda/library_identity.h"
#include "base/os/file.h"
#include "base/status.h"

namespace cubind {
namespace {

namespace fs = std::filesystem;

// Each takes about 100 MB. One that is needed again is handed over again.
constexpr size_t kMaxCopies = 8;

std::string FolderOfCopies(const std::string& cache_folder) { return cache_folder + "/libraries/"; }

void RemoveOldest(const std::string& folder) {
  std::error_code ignored;
  std::multimap<fs::file_time_type, fs::path> copies;
  for (const auto& copy : fs::directory_iterator(folder, ignored)) {
    copies.emplace(copy.last_write_time(ignored), copy.path());
  }
  for (; copies.size() > kMaxCopies; copies.erase(copies.begin())) {
    fs::remove_all(copies.begin()->second, ignored);
  }
}

}  // namespace

std::string HandedLibraryPath(const std::string& cache_folder, const std::string& path,
                              const Digest& identity) {
  // The same build can have several names. Its files are found by this part alone.
  const absl::string_view name = FileNameOf(path);
  return absl::StrCat(FolderOfCopies(cache_folder), identity.Hex(), "/",
                      name.substr(0, name.find(".so")), ".so");
}

absl::Status HandOverLibrary(const std::string& cache_folder, const std::string& path,
                             const Digest& identity) {
  const fs::path copy = HandedLibraryPath(cache_folder, path, identity);
  DigestMemo& memo = DigestMemo::OfThisUser();
  if (IdentifyLibrary(copy, memo).value_or(Digest()) == identity) return absl::OkStatus();

  const std::string folder = FolderOfCopies(cache_folder);
  CUBIND_RETURN_IF_ERROR(MakePrivateFolder(folder));
  std::string partial = folder + "partial-XXXXXX";
  if (mkdtemp(partial.data()) == nullptr) {
    return ErrnoStatus(absl::StatusCode::kFailedPrecondition, "cannot write to " + folder);
  }
  std::error_code error;
  for (const std::string& file : FilesOfLibrary(path)) {
    if (!error)
      fs::copy_file(file, partial / (file == path ? copy : fs::path(file)).filename(), error);
  }
  // Another client may have been quicker, or have left a damaged copy.
  std::error_code ignored;
  if (!error && IdentifyLibrary(copy, memo).value_or(Digest()) != identity) {
    fs::remove_all(copy.parent_path(), ignored);
    fs::rename(partial, copy.parent_path(), ignored);
  }
  fs::remove_all(partial, ignored);
  RemoveOldest(folder);
  if (!error) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("cannot copy ", path, " to ", folder, " for the daemon: ", error.message()));
}

}  // namespace cubind
