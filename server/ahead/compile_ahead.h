#pragma once

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/ahead/guesswork.h"
#include "server/ahead/trails.h"
#include "server/caller/caller.h"
#include "server/tool/job.h"
#include "server/tool/outcome.h"

namespace cubind {

// When a run of a program misses on what an earlier run got, this builds what followed then, with
// the same change. Each guess is an ordinary request, so a wrong one gives a result that nobody's
// files confirm. Thread-safe.
class CompileAhead {
 public:
  using Builder = std::function<absl::StatusOr<v1::BuildResponse>(const v1::BuildRequest&,
                                                                  Caller::Terms, Peer&)>;

  CompileAhead(Tier& cache, uint32_t workers, Builder build);
  ~CompileAhead();

  // Call it for each answer that a program gets. It does not wait for the cache or for a job.
  void Note(const Caller::Terms& client, const v1::BuildRequest& request, const Job& job,
            const Answer& answer);

 private:
  // A run that has missed. All but `is_over` is the planner's.
  struct Program {
    std::string run;
    std::string name;
    std::shared_ptr<Layers> layers;
    std::optional<pid_t> process;
    absl::Time last_seen;
    Guesswork guesswork;
    std::atomic<bool> is_over = false;
  };
  struct Missed {
    std::string run;
    std::string name;
    std::shared_ptr<Layers> layers;
    Trigger trigger;
  };
  struct Taken {
    std::string run;
    Digest result_key;
  };
  struct Assignment {
    std::shared_ptr<Program> program;
    Guess guess;
    // Without its bytes, once it is done.
    std::optional<v1::Result> result;
  };
  using Event = std::variant<Missed, Taken, Assignment>;

  void Post(Event event);

  // ---- On the planner's thread ----
  void Plan();
  void Handle(Missed& missed);
  void Handle(Taken& taken);
  void Handle(Assignment& done);
  void Assign();
  Program* Find(const std::string& run);

  // ---- On the others ----
  void Build();

  Tier& cache_;
  const uint32_t workers_;
  const Builder build_;
  Trails trails_;
  std::atomic<bool> has_missed_ = false;
  std::atomic<bool> is_stopping_ = false;

  absl::Mutex mutex_;
  std::deque<Event> events_ ABSL_GUARDED_BY(mutex_);
  std::deque<Assignment> assignments_ ABSL_GUARDED_BY(mutex_);

  // The planner's. The next to get a worker is first.
  std::list<std::shared_ptr<Program>> programs_;
  uint32_t assigned_ = 0;
  std::vector<std::thread> builders_;

  std::thread planner_;
};

}  // namespace cubind
