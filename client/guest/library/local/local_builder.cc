#include "client/guest/library/local/local_builder.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <iterator>
#include <memory>
#include <optional>
#include <unordered_map>

#include "base/plain/option_words.h"
#include "client/guest/library/local/local_job.h"
#include "client/guest/library/local/local_options.h"
#include "client/guest/library/local/local_toolkit.h"
#include "cubind/error.h"

namespace cubind {
namespace {

constexpr size_t kMaxKeptBytes = size_t{256} << 20;
// With its path.
constexpr size_t kSizeOfSighting = 256;
// Each can take hundreds of megabytes.
constexpr int kMaxRunningTools = 4;

// The results of this process. Thread-safe.
class LocalCache {
 public:
  // Never destroyed, since a static Client may be used while the program exits.
  static LocalCache& Get() {
    static auto& cache = *new LocalCache;
    return cache;
  }

  // Threads that want the same wait for one `make`.
  LocalResult FindOrMake(const Work& work, const LocalJob& job, const auto& make) {
    const std::string manner = EncodeFields(job.toolkit.nvrtc, job.toolkit.nvjitlink,
                                            job.target.Text(), job.format, job.working_directory);
    const std::shared_ptr<Slot> slot = SlotOf({work, manner});
    const std::lock_guard lock(slot->mutex);
    if (slot->result && std::ranges::all_of(slot->result->sightings, &Sighting::StillHolds)) {
      return *slot->result;
    }
    LocalResult result = make();
    if (result.built.succeeded && result.is_repeatable) {
      slot->result = result;
      slot->result->built.origin = Origin::kCache;
      size_ += result.built.data.size() + result.sightings.size() * kSizeOfSighting;
    }
    return result;
  }

  // Runs a compile or link when its turn has come.
  auto RunTool(const auto& run) {
    const Turn turn(*this);
    return run();
  }

 private:
  using Key = std::pair<Work, std::string>;
  struct HashOfKey {
    size_t operator()(const Key& key) const { return HashOf(key.first); }
  };
  struct Slot {
    std::mutex mutex;
    std::optional<LocalResult> result;
  };

  // Not std::counting_semaphore, which can miss a release in older libstdc++.
  struct Turn {
    explicit Turn(LocalCache& owner) : cache(owner) {
      std::unique_lock lock(cache.mutex_);
      cache.tool_ended_.wait(lock, [&] { return cache.running_ < kMaxRunningTools; });
      ++cache.running_;
    }
    Turn(const Turn&) = delete;
    ~Turn() {
      const std::lock_guard lock(cache.mutex_);
      --cache.running_;
      cache.tool_ended_.notify_one();
    }

    LocalCache& cache;
  };

  std::shared_ptr<Slot> SlotOf(const Key& key) {
    const std::lock_guard lock(mutex_);
    if (size_ > kMaxKeptBytes) {
      slots_.clear();
      size_ = 0;
    }
    std::shared_ptr<Slot>& slot = slots_[key];
    if (slot) return slot;
    ForEachContent(key.first, [&](const Content& content) { size_ += content.owned_size(); });
    return slot = std::make_shared<Slot>();
  }

  std::mutex mutex_;
  std::unordered_map<Key, std::shared_ptr<Slot>, HashOfKey> slots_;
  std::atomic<size_t> size_ = 0;
  int running_ = 0;
  std::condition_variable tool_ended_;
};

LocalResult Make(const SourceWork& source, const LocalJob& job) {
  LocalCache& cache = LocalCache::Get();
  return cache.FindOrMake(
      source, job, [&] { return cache.RunTool([&] { return CompileLocally(source, job); }); });
}

LocalResult CompileAndLink(const LinkWork& link, const LocalJob& job) {
  const bool uses_lto = link.allows_lto || std::ranges::any_of(link.options, AsksLinkerForLto);
  LocalJob part_job = job;
  part_job.format = uses_lto ? Format::kLtoIr : Format::kDefault;
  LocalResult whole{.built = {.target = job.target.Text()}};
  Built& parts = whole.built;
  std::vector<std::string> inputs;
  const auto add_source = [&](SourceWork source) {
    if (!uses_lto && std::ranges::count(source.options, "-rdc=true") == 0) {
      source.options.emplace_back("-rdc=true");
    }
    LocalResult part = Make(source, part_job);
    if (part.built.succeeded) inputs.push_back(std::move(part.built.data));
    parts.log += part.built.log;
    parts.may_change |= part.built.may_change;
    std::ranges::move(part.built.lowered_names, std::back_inserter(parts.lowered_names));
    std::ranges::move(part.sightings, std::back_inserter(whole.sightings));
    whole.is_repeatable &= part.is_repeatable;
  };
  ForEachPart(link, add_source, [&](const Content& code) { inputs.emplace_back(code.data()); });
  if (inputs.size() < link.fragments.size()) return whole;

  Built linked =
      LocalCache::Get().RunTool([&] { return LinkLocally(link, std::move(inputs), job); });
  linked.log.insert(0, parts.log);
  linked.lowered_names = std::move(parts.lowered_names);
  linked.may_change = parts.may_change;
  whole.built = std::move(linked);
  return whole;
}

LocalResult Make(const LinkWork& link, const LocalJob& job) {
  if (link.fragments.empty()) {
    throw Error(ErrorCode::kInvalidArgument, "a link needs at least one fragment");
  }
  if (job.format == Format::kLtoIr) {
    throw Error(ErrorCode::kInvalidArgument, "a link gives a cubin or PTX, not LTO-IR");
  }
  return LocalCache::Get().FindOrMake(link, job, [&] { return CompileAndLink(link, job); });
}

std::vector<TargetName> TargetsOf(const Order& order, const Work& work) {
  std::optional<TargetName> named;
  const auto look = [&](const auto& part) {
    if (order.options_may_aim && !named) named = LocalOptions(part.options).target;
  };
  std::visit(look, work);
  ForEachPart(work, look, [](const Content&) {});
  if (named) return {*named};
  std::vector<TargetName> targets(order.targets.size());
  std::ranges::transform(order.targets, targets.begin(), TargetOrThrow);
  return targets;
}

}  // namespace

std::vector<Built> LocalBuilder::Build(const Order& order, const Work& work) {
  std::vector<Built> results;
  for (const TargetName& target : TargetsOf(order, work)) {
    if (target.is_virtual && order.format == Format::kCubin) {
      throw Error(
          ErrorCode::kInvalidArgument,
          Concat(target.Text(), " gives PTX, not a cubin; for a cubin, name sm_", target.number));
    }
    const LocalJob job{ToolkitFor(order, work), target, order.format, order.working_directory};
    results.push_back(std::visit([&](const auto& kind) { return Make(kind, job); }, work).built);
  }
  return results;
}

const ToolchainLayout& LocalBuilder::ToolkitFor(const Order& order, const Work& work) {
  const bool links = std::holds_alternative<LinkWork>(work);
  bool compiles = false;
  ForEachPart(
      work, [&](const SourceWork&) { compiles = true; }, [](const Content&) {});
  const std::lock_guard lock(mutex_);
  if (toolkits_.empty()) toolkits_ = LocalToolkits(pin_, library_folders_);
  std::vector<std::string> misfits;
  for (const ToolchainLayout& toolkit : toolkits_) {
    const int major = MajorVersionOf(toolkit);
    if (compiles && toolkit.nvrtc.empty()) {
      misfits.push_back(toolkit.folder + " has no NVRTC");
    } else if (links && toolkit.nvjitlink.empty()) {
      misfits.push_back(toolkit.folder + " has no nvJitLink");
    } else if (order.driver_version != 0 && major > order.driver_version / 1000) {
      misfits.push_back(
          Concat(toolkit.folder, " is CUDA ", major, ", which is newer than the driver"));
    } else {
      return toolkit;
    }
  }
  throw Error(ErrorCode::kFailedPrecondition, "no toolchain fits: " + Join(misfits, "; "));
}

}  // namespace cubind
