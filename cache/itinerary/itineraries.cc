#include "cache/itinerary/itineraries.h"

#include <algorithm>
#include <vector>

#include "absl/time/clock.h"

namespace cubind {
namespace {

constexpr size_t kMaxOpen = 32;
constexpr absl::Duration kTendPeriod = absl::Milliseconds(500);
constexpr absl::Duration kQuiet = absl::Seconds(1);
constexpr absl::Duration kLongestUnsaved = absl::Minutes(1);
// An entry that another host has since removed or rejected is served for no longer.
constexpr absl::Duration kLongestOpen = absl::Minutes(10);

}  // namespace

Itineraries::~Itineraries() {
  {
    const absl::MutexLock lock(&mutex_);
    is_closing_ = true;
  }
  if (tender_.joinable()) tender_.join();
  uploads_.Await();
  Close();
}

std::shared_ptr<Itinerary> Itineraries::For(const v1::Program& program, absl::string_view target) {
  if (program.command().empty()) return nullptr;
  const Itinerary::Keys keys{
      Hasher().Field("itinerary of command", program.command()).Field("target", target).Finish(),
      Hasher().Field("itinerary of name", program.name()).Field("target", target).Finish()};
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(&mutex_);
  const auto found = std::ranges::find(
      open_, keys.of_command, [](const Open& open) { return open.itinerary->keys().of_command; });
  if (found != open_.end()) {
    open_.splice(open_.begin(), open_, found);
  } else {
    if (!tender_.joinable()) tender_ = std::thread(&Itineraries::Tend, this);
    open_.push_front({std::make_shared<Itinerary>(shared_, fetches_, keys), now});
  }
  return open_.front().itinerary;
}

void Itineraries::Close() {
  std::list<Open> closed;
  {
    const absl::MutexLock lock(&mutex_);
    closed.swap(open_);
  }
  for (const Open& open : closed) Save(open.itinerary);
}

void Itineraries::Save(const std::shared_ptr<Itinerary>& itinerary) {
  const Itinerary::News news = itinerary->news();
  if (news.first == absl::InfiniteFuture() || !shared_.seal().can_sign()) return;
  uploads_.Add(itinerary->keys().of_command, 2 * news.bytes, [itinerary] { itinerary->Save(); });
}

void Itineraries::Tend() {
  const auto has_work = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return is_closing_ || !open_.empty();
  };
  while (true) {
    std::vector<std::shared_ptr<Itinerary>> due;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(&has_work));
      if (mutex_.AwaitWithTimeout(absl::Condition(&is_closing_), kTendPeriod)) return;
      const absl::Time now = absl::Now();
      size_t count = 0;
      std::erase_if(open_, [&](const Open& open) {
        const Itinerary::News news = open.itinerary->news();
        // The longer a program has run, the less often it is written.
        const absl::Duration quiet = kQuiet + (now - open.start) / 10;
        const bool ends = ++count > kMaxOpen || absl::AbsDuration(now - open.start) > kLongestOpen;
        if (ends || now - news.last > quiet || now - news.first > kLongestUnsaved) {
          due.push_back(open.itinerary);
        }
        return ends;
      });
    }
    for (const std::shared_ptr<Itinerary>& itinerary : due) Save(itinerary);
  }
}

}  // namespace cubind
