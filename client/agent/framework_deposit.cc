#include <algorithm>
#include <set>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "base/manifest/digest_memo.h"
#include "base/manifest/held_names.h"
#include "base/manifest/path_condition.h"
#include "base/os/random_names.h"
#include "base/status.h"
#include "client/agent/compare/same_code.h"
#include "client/agent/exchange.h"
#include "client/agent/framework_view.h"
#include "client/agent/programs/library_digest.h"
#include "client/agent/programs/tool.h"
#include "client/service/files/observation.h"

namespace cubind::agent {
namespace {

constexpr char kOtherView[] = "another view of the file system";

constinit absl::Mutex makers_mutex(absl::kConstInit);
// Each process that is at work, with the real path of the program that its work runs.
auto& makers ABSL_GUARDED_BY(makers_mutex) = *new std::multiset<std::pair<pid_t, std::string>>;

absl::StatusOr<Digest> DigestOfPart(const KeyPart& file) {
  if (file.kind == KeyPart::Kind::kLibrary) {
    if (const std::optional<Digest> digest = DigestOfLargeLibrary(file.path)) return *digest;
  }
  return DigestMemo::OfThisUser().DigestOf(file.path);
}

class FrameworkDeposit final : public GuestWork {
 public:
  explicit FrameworkDeposit(const Settings& settings) : accepts_paths_(settings.accepts_paths()) {}

  absl::Status MakeKey(const DepositQuery& query, bool keep_paths) {
    only_finds_ = query.mode == DepositQuery::Mode::kFind;
    if (!only_finds_) request_.set_mode(static_cast<v1::DepositRequest::Mode>(query.mode));
    request_.set_tool(query.tool);
    request_.set_name(query.name);
    request_.set_target(query.target);
    request_.set_input_digest(query.input_digest);
    for (const KeyPart& part : query.parts) {
      if (part.kind == KeyPart::Kind::kTerm) {
        request_.add_terms(part.label);
      } else if (part.kind == KeyPart::Kind::kFile || part.kind == KeyPart::Kind::kProgram ||
                 part.kind == KeyPart::Kind::kLibrary) {
        CUBIND_RETURN_IF_ERROR(AddFile(part));
      } else if (part.kind == KeyPart::Kind::kFolder) {
        if (part.inode != FileSystemView()) return absl::UnimplementedError(kOtherView);
        view_.folders.emplace(part.label, part.path);
      } else if (part.kind == KeyPart::Kind::kVariable) {
        view_.variables.emplace(part.label, part.path);
      } else if (keep_paths) {
        request_.add_terms(absl::StrCat(part.label, "=", part.path));
      } else if (part.kind == KeyPart::Kind::kHeldPath) {
        AddHeldPath(part.label, part.path);
      }
    }
    return absl::OkStatus();
  }

  const v1::DepositRequest& request() const override { return request_; }

  FileState Look(const std::string& path, bool read) override {
    if (!PathCondition::FromPath(path)) return view_.Look(path, read);
    return accepts_paths_ || conditions_.contains(path) ? StateOfHeld(path) : FileState();
  }

  absl::StatusOr<Made> Make(Guest& guest, const std::function<void()>& on_pause) override {
    if (only_finds_) return WithCause(absl::CancelledError("not stored"), kNoWork);
    CUBIND_ASSIGN_OR_RETURN(MadeFiles own, HaveMade(guest, on_pause));
    if (!own.succeeded) return absl::AbortedError(kCodeError);
    for (const auto& [file, digest] : files_) {
      if (DigestOfPart(file).value_or(Digest()) == digest) continue;
      return absl::AbortedError("a file changed during the compile");
    }
    Made made{.seconds = own.seconds};
    CUBIND_ASSIGN_OR_RETURN(made.manifest, view_.ManifestOf(own.seen));
    for (DepositFile& file : own.files) made.files.emplace(file.name, Blob(std::move(file.data)));
    for (const std::string& path : conditions_) {
      made.manifest.push_back(ObservationOf(path, StateOfHeld(path)));
    }
    return made;
  }

  absl::StatusOr<std::string> Serve(const NamedFiles& files) override {
    DepositAnswer answer;
    for (const auto& [name, blob] : files) answer.files.push_back({name, std::string(blob.data())});
    return Encode(answer);
  }

  absl::StatusOr<Comparison> Compare(Guest& guest, const NamedFiles& files) override {
    if (only_finds_) {
      guest.Send(Serve(files).value_or(""));
      return Comparison::kIncomparable;
    }
    CUBIND_ASSIGN_OR_RETURN(const MadeFiles own, HaveMade(guest, [] {}));
    CUBIND_RETURN_IF_ERROR(view_.ManifestOf(own.seen).status());
    const auto is_same = [&](const DepositFile& file) {
      const auto served = files.find(file.name);
      if (served == files.end()) return false;
      const bool is_code = file.name.ends_with(".cubin") || file.name.ends_with(".ptx");
      return std::ranges::count(own.uncompared, file.name) > 0 ||
             (is_code ? SameCode(served->second.data(), file.data)
                      : served->second.data() == file.data);
    };
    return own.succeeded && own.files.size() == files.size() &&
                   std::ranges::all_of(own.files, is_same)
               ? Comparison::kSame
               : Comparison::kDifferent;
  }

 private:
  absl::Status AddFile(const KeyPart& file) {
    const FileStamp stamp = FileStamp::OfPath(file.path).value_or(FileStamp());
    if (absl::StrCat(stamp.device, ":", stamp.inode) != file.inode) {
      return absl::UnimplementedError(kOtherView);
    }
    CUBIND_ASSIGN_OR_RETURN(const Digest digest, DigestOfPart(file));
    request_.add_terms(absl::StrCat(file.label, "'s digest=", digest.Hex()));
    files_.emplace_back(file, digest);
    if (file.kind == KeyPart::Kind::kProgram) program_ = file.path;
    return absl::OkStatus();
  }

  // The file's own name is in the key. A generator may give one kernel any number of names, and
  // only so many manifests are kept for one key.
  void AddHeldPath(const std::string& label, const std::string& path) {
    const std::string lasting = absl::StartsWith(path, "/") ? WithoutRandomNames(path) : path;
    const size_t name = lasting.rfind('/') + 1;
    request_.add_terms(absl::StrCat(label, "=", lasting.substr(name)));
    conditions_.insert(PathCondition{label, lasting.substr(0, name)}.Path());
  }

  absl::StatusOr<MadeFiles> HaveMade(Guest& guest, const std::function<void()>& on_pause) const {
    const auto maker = [&] {
      const absl::MutexLock lock(&makers_mutex);
      return makers.emplace(guest.process(), program_);
    }();
    const absl::Cleanup forget = [&] {
      const absl::MutexLock lock(&makers_mutex);
      makers.erase(maker);
    };
    std::optional<MadeFiles> own =
        guest.HaveDone<MadeFiles>(DepositAnswer{.is_lease = true}, on_pause);
    if (!own) return absl::CancelledError("compile that did not end");
    if (!own->refusal.empty()) return absl::FailedPreconditionError(own->refusal);
    return *std::move(own);
  }

  const bool accepts_paths_;
  bool only_finds_ = false;
  v1::DepositRequest request_;
  FrameworkView view_;
  std::string program_;
  std::vector<std::pair<KeyPart, Digest>> files_;
  // As PathCondition::Path gives them.
  std::set<std::string> conditions_;
};

}  // namespace

Described WorkOf(const DepositQuery& query, const Settings& settings) {
  auto work = std::make_shared<FrameworkDeposit>(settings);
  CUBIND_RETURN_IF_ERROR(work->MakeKey(query, settings.keep_paths));
  return work;
}

bool IsPartOfDeposit(pid_t process, const std::string& program) {
  const absl::MutexLock lock(&makers_mutex);
  return makers.contains({process, program});
}

}  // namespace cubind::agent
