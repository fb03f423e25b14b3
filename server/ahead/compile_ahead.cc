#include "server/ahead/compile_ahead.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/os/spawn.h"
#include "server/tool/tool.h"

namespace cubind {
namespace {

constexpr size_t kMaxPrograms = 64;
constexpr size_t kMaxRunSize = 64;
constexpr size_t kMaxEvents = 10'000;
constexpr int kLeastReach = 16;
constexpr int kReachPerWorker = 4;
// A program that asks for nothing new in this time counts as gone, wherever it runs.
constexpr absl::Duration kMaxSilence = absl::Minutes(1);
constexpr absl::Duration kWatchPeriod = absl::Milliseconds(100);
constexpr absl::Duration kSavePeriod = absl::Seconds(1);

uint64_t StartOf(const Digest& digest) {
  uint64_t start = 0;
  std::memcpy(&start, digest.view().data(), sizeof start);
  return start;
}

TrailStep StepOf(const Job& job, const Digest& result_key) {
  Hasher options;
  for (const std::string& option : job.task.options()) options.Field("option", option);
  return {StartOf(job.tool->SubjectOf(job.task)), StartOf(options.Finish()), result_key};
}

bool IsRunning(pid_t process) {
  const char state = ProcessState(process);
  return state != 0 && state != 'Z';
}

// Our clients' names start with HOST:PID.
std::optional<pid_t> ProcessHereOf(absl::string_view name) {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  pid_t process = 0;
  const bool is_here = absl::ConsumePrefix(&name, absl::CHexEscape(host) + ":") &&
                       absl::SimpleAtoi(name.substr(0, name.find(' ')), &process) &&
                       IsRunning(process);
  return is_here ? std::optional(process) : std::nullopt;
}

}  // namespace

CompileAhead::CompileAhead(Tier& cache, uint32_t workers, Builder build)
    : cache_(cache),
      workers_(workers),
      build_(std::move(build)),
      trails_(cache),
      planner_(&CompileAhead::Plan, this) {}

CompileAhead::~CompileAhead() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  planner_.join();
  for (std::thread& builder : builders_) builder.join();
  trails_.Save();
}

void CompileAhead::Note(const Caller::Terms& client, const v1::BuildRequest& request,
                        const Job& job, const Answer& answer) {
  const Verdict* built = answer.outcome->built();
  // Only what a worker builds can be built without its client.
  if (built == nullptr || built->entry.recipe().empty() || !job.toolchain) return;
  const std::string run =
      request.run().empty() ? client.name : request.run().substr(0, kMaxRunSize);
  if (!trails_.Append(run, built->key, [&] { return StepOf(job, built->key); })) return;
  if (answer.origin == v1::ORIGIN_COMPILED) {
    has_missed_ = true;
    const v1::ToolchainChoice choice = Tool::For(request)->ChoiceOf(request);
    Post(Missed{
        run, client.name, client.layers, {StepOf(job, built->key), choice, request.toolkits()}});
  } else if (has_missed_) {
    Post(Taken{run, built->key});
  }
}

void CompileAhead::Post(Event event) {
  const absl::MutexLock lock(&mutex_);
  if (events_.size() < kMaxEvents || std::holds_alternative<Assignment>(event)) {
    events_.push_back(std::move(event));
  }
}

void CompileAhead::Plan() {
  const auto has_news = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return is_stopping_ || !events_.empty();
  };
  absl::Time next_save = absl::Now() + kSavePeriod;
  while (!is_stopping_) {
    std::deque<Event> events;
    {
      const absl::MutexLock lock(&mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(&has_news),
                              assigned_ > 0 ? kWatchPeriod : kSavePeriod);
      events.swap(events_);
    }
    for (Event& event : events) std::visit([this](auto& what) { Handle(what); }, event);
    const absl::Time now = absl::Now();
    programs_.remove_if([&](const std::shared_ptr<Program>& program) {
      return program->is_over = now - program->last_seen > kMaxSilence ||
                                (program->process && !IsRunning(*program->process));
    });
    Assign();
    if (now >= next_save) {
      trails_.Save();
      next_save = now + kSavePeriod;
    }
  }
}

void CompileAhead::Handle(Missed& missed) {
  const auto sequels = trails_.SequelsOf(missed.run, missed.trigger.step);
  Program* program = Find(missed.run);
  if (program == nullptr) {
    if (sequels.empty() || programs_.size() == kMaxPrograms) return;
    const int reach = std::max(kLeastReach, kReachPerWorker * static_cast<int>(workers_));
    program = programs_
                  .emplace_back(new Program{missed.run, missed.name, missed.layers,
                                            ProcessHereOf(missed.name), absl::Now(),
                                            Guesswork(cache_, reach)})
                  .get();
  }
  program->guesswork.Follow(std::move(missed.trigger), sequels);
}

void CompileAhead::Handle(Taken& taken) {
  if (Program* program = Find(taken.run)) program->guesswork.NoteTaken(taken.result_key);
}

void CompileAhead::Handle(Assignment& done) {
  --assigned_;
  done.program->guesswork.Finish(done.guess, done.result ? &*done.result : nullptr);
}

// Programs take turns.
void CompileAhead::Assign() {
  for (size_t idle = 0; idle < programs_.size() && assigned_ < workers_;) {
    try {
      if (builders_.size() == assigned_) builders_.emplace_back(&CompileAhead::Build, this);
    } catch (const std::system_error&) {
      return;  // Threads are short, and requests need them more.
    }
    programs_.splice(programs_.end(), programs_, programs_.begin());
    std::optional<Guess> guess = programs_.back()->guesswork.Next();
    idle = guess ? 0 : idle + 1;
    if (!guess) continue;
    ++assigned_;
    const absl::MutexLock lock(&mutex_);
    assignments_.push_back({programs_.back(), *std::move(guess)});
  }
}

// A program that is found has been seen.
CompileAhead::Program* CompileAhead::Find(const std::string& run) {
  const auto found = std::ranges::find(programs_, run, &Program::run);
  if (found == programs_.end()) return nullptr;
  (*found)->last_seen = absl::Now();
  return found->get();
}

void CompileAhead::Build() {
  const auto has_work = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return is_stopping_ || !assignments_.empty();
  };
  while (true) {
    Assignment work;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(&has_work));
      if (is_stopping_) return;
      work = std::move(assignments_.front());
      assignments_.pop_front();
    }
    AbsentClient client([&] { return is_stopping_ || work.program->is_over; });
    absl::StatusOr<v1::BuildResponse> response = build_(work.guess.request,
                                                        {.name = "ahead of " + work.program->name,
                                                         .is_background = true,
                                                         .premise = work.guess.premise,
                                                         .layers = work.program->layers},
                                                        client);
    if (response.ok() && response->results(0).succeeded()) {
      v1::Result& result = work.result.emplace(std::move(*response->mutable_results(0)));
      result.mutable_output()->clear_data();
      for (v1::Output& output : *result.mutable_other_outputs()) output.clear_data();
    }
    Post(std::move(work));
  }
}

}  // namespace cubind
