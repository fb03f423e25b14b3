#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "client/dropin/helper/framework_job.h"
#include "client/dropin/helper/summary.h"
#include "client/dropin/helper/watched_service.h"

namespace cubind::dropin {

// The helper's side of python/_cubind_deposits.py. A frame is a magic number and a list of words,
// each after its 64-bit size. FILES is names and contents in turn.
//
//   passed TOOL REASON                          -> done
//   find TOOL NAME TARGET INPUT_DIGEST PART...  -> working..., then done | found FILES | make
//   after make: made FILES | failed             -> done
//
// framework_job.h says what a PART is. Before any answer may come `working LINES`, which are for
// the user.
//
// Thread-safe.
class TritonExchange {
 public:
  TritonExchange(WatchedService& service, Summary& summary, bool verify)
      : service_(service), summary_(summary), verify_(verify) {}

  static bool Recognizes(absl::string_view frame);

  // Holds the conversation that `frame` began.
  void Converse(int socket, absl::string_view frame);

  // Whether the process is making a deposit that will hold what `program`, a real path, makes.
  bool Covers(pid_t process, const std::string& program);

 private:
  using Words = std::vector<std::string>;

  absl::StatusOr<Words> Find(int socket, const Words& words);
  absl::Status Make(int socket, const std::string& name, const FrameworkJob& job, Lease& lease);
  void Verify(int socket, const FrameworkJob& job, const Found& found);
  absl::StatusOr<NamedFiles> AskToMake(int socket, const FrameworkJob& job,
                                       const std::function<void()>& on_pause);

  WatchedService& service_;
  Summary& summary_;
  const bool verify_;

  absl::Mutex mutex_;
  std::multiset<std::pair<pid_t, std::string>> covered_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind::dropin
