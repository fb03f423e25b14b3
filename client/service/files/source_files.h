#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "client/service/files/allowed_paths.h"
#include "client/service/files/client_disk.h"
#include "client/service/files/mapped_source.h"

namespace cubind {

// Tells the server about the files of one source, during one request. A path is looked at once,
// so all that is said of it agrees.
class SourceFiles {
 public:
  // A trusted server may have any file. Another gets those under an include folder or one of
  // `allow_paths`, and those that this client's own scan of #include lines reached.
  SourceFiles(MappedSource source, ClientDisk& disk, bool is_trusted,
              const std::vector<std::string>& allow_paths, bool accepts_paths);

  const MappedSource& source() const { return source_; }
  v1::Source Message();

  // The digest for a v1::Confirmation.
  Digest Confirm(const v1::ProbeList& list);
  // What the compile will probably ask about.
  v1::Observations Offer();
  // Also covers what the compile will probably ask next.
  v1::Observations Answer(const v1::ProbeList& list);
  // If the server failed for a file that could not be read, says why it could not.
  absl::Status Explain(const absl::Status& failure) const;
  // Whether two files that were looked at have one real path once ".." is collapsed as text, as
  // behind a link to a folder. NVRTC takes such for one file, which another checkout's result would
  // hide.
  bool HidesNamesakes() const;
  // Whether the server has had it look at anything but conditions on its own names.
  bool HasLookedAtFiles() const;

 private:
  struct Known {
    FileState state;
    bool is_read = false;
    bool is_told = false;
  };
  using Entry = std::pair<const std::string, Known>;
  enum class Reason { kAsked, kScanned };
  // For a guess, a large file is left unread until the compiler asks for it.
  enum class Need { kKind, kGuess, kContent };

  Entry& Look(const std::string& path, Need need, Reason reason = Reason::kAsked);
  Entry& Look(const v1::Probe& probe);
  bool MayGive(const std::string& path, const std::string& real);
  AllowedPaths& Allowed();

  void Scan();
  void ScanInMemoryTexts();
  void Follow(const Includes& includes, absl::string_view includer);
  // Returns whether the search for a header ends at this path.
  bool Reach(const std::string& path);

  void List(absl::string_view missing_path, v1::Observations& observations);
  void TellNews(v1::Observations& observations);

  const MappedSource source_;
  ClientDisk& disk_;
  const bool is_trusted_;
  const std::vector<std::string>& allow_paths_;
  const bool accepts_paths_;
  std::optional<AllowedPaths> allowed_;

  absl::node_hash_map<std::string, Known> known_;
  std::vector<Entry*> news_;
  absl::flat_hash_set<std::string> listed_;

  bool has_scanned_memory_ = false;
  absl::flat_hash_set<absl::string_view> header_names_;
  std::deque<const Entry*> unscanned_;
  // Paths that the scan reached, and left unread.
  std::vector<std::string> postponed_;
  // Identities: of files, and of files with the folders that they were found in.
  absl::flat_hash_set<uint64_t> reached_;
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> scanned_;
};

}  // namespace cubind
