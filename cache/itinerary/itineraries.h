#pragma once

#include <list>
#include <memory>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "cache/errands.h"
#include "cache/itinerary/itinerary.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// The itineraries of the programs that are using one shared tier. A model server never ends, so one
// that has grown is also saved when its program has been quiet for a while. Thread-safe.
class Itineraries {
 public:
  // Both must outlive this.
  Itineraries(Tier& shared, Errands& uploads) : shared_(shared), uploads_(uploads) {}
  ~Itineraries();

  // Null for a request that names no program.
  std::shared_ptr<Itinerary> For(const v1::Program& program, absl::string_view target);

  // Has them saved among the uploads, and forgets what they have fetched.
  void Close();

 private:
  struct Open {
    std::shared_ptr<Itinerary> itinerary;
    absl::Time start;
  };

  void Tend();
  void Save(const std::shared_ptr<Itinerary>& itinerary);

  Tier& shared_;
  Errands& uploads_;
  Errands fetches_{shared_.store(), 32};

  absl::Mutex mutex_;
  // Most recently used first.
  std::list<Open> open_ ABSL_GUARDED_BY(mutex_);
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread tender_;
};

}  // namespace cubind
