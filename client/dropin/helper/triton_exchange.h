#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "client/dropin/helper/summary.h"
#include "client/dropin/helper/watched_service.h"

namespace cubind::dropin {

// The helper's side of python/_cubind_deposits.py. A frame is a magic number and a list of words,
// each after its 64-bit size. FILES is names and contents in turn.
//
//   passed REASON                                     -> done
//   find NAME TARGET SECONDS PTXAS DEV:INODE TERM...  -> working..., then done | found FILES | make
//   after make, within SECONDS: made FILES | failed   -> done
//
// Before any answer may come `working LINES`, which are for the user.
//
// Thread-safe.
class TritonExchange {
 public:
  TritonExchange(WatchedService& service, Summary& summary, bool verify)
      : service_(service), summary_(summary), verify_(verify) {}

  static bool Recognizes(absl::string_view frame);

  // Holds the conversation that `frame` began.
  void Converse(int socket, absl::string_view frame);

  // Whether the process is compiling a kernel that will be deposited whole.
  bool IsCompiling(pid_t process);

 private:
  using Words = std::vector<std::string>;

  absl::StatusOr<Words> Find(int socket, const Words& words);
  absl::StatusOr<NamedFiles> AskToMake(int socket, int seconds);

  WatchedService& service_;
  Summary& summary_;
  const bool verify_;

  absl::Mutex mutex_;
  absl::flat_hash_map<pid_t, int> compiles_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind::dropin
