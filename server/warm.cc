#include "server/warm.h"

#include <atomic>
#include <thread>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/virtual_path.h"
#include "cache/keys.h"

namespace cubind {
namespace {

// Stands in for a recipe's client. Paths that the recipe does not have count as missing. That
// guess becomes part of the new manifest, so a wrong one costs a miss and never a wrong hit.
class AbsentClient : public Peer {
 public:
  explicit AbsentClient(const std::function<bool()>& is_cancelled) : is_cancelled_(is_cancelled) {}
  bool IsGone() const override { return is_cancelled_(); }

 private:
  const std::function<bool()>& is_cancelled_;
};

void AddSource(const records::Recipe& recipe, uint32_t position, v1::Source& source,
               v1::BuildRequest& request) {
  const records::Compile& compile = recipe.task().compile();
  source.set_name(compile.name());
  source.mutable_text()->set_digest(compile.text());
  *source.mutable_options() = recipe.task().options();
  for (const records::Header& stored : compile.headers()) {
    v1::Header& header = *source.add_headers();
    header.set_name(stored.name());
    header.mutable_text()->set_digest(stored.digest());
  }
  *source.mutable_name_expressions() = compile.name_expressions();
  source.set_working_directory(compile.working_directory());
  source.set_strict(compile.strict());
  *source.mutable_toolkit_markers() = compile.toolkit_markers();

  v1::Observations& offer = *request.add_offers();
  offer.set_source(position);
  for (const records::File& stored : recipe.client_files().files()) {
    v1::Observation& file = *offer.add_files();
    file.set_path(stored.path());
    file.set_kind(stored.kind());
    file.set_identity(stored.identity());
    file.set_digest(stored.digest());
  }
}

absl::StatusOr<v1::BuildRequest> RequestFor(ResultCache& cache, const records::Recipe& recipe,
                                            const Arch& target,
                                            const v1::ToolchainChoice& toolchain) {
  v1::BuildRequest request;
  if (recipe.task().has_compile()) {
    v1::CompileRequest& compile = *request.mutable_compile();
    AddSource(recipe, 0, *compile.mutable_source(), request);
    compile.add_targets(target.Name());
    *compile.mutable_toolchain() = toolchain;
    compile.set_all_outputs(true);
    return request;
  }
  v1::LinkRequest& link = *request.mutable_link();
  for (const records::LinkInput& input : recipe.task().link().inputs()) {
    v1::Fragment& fragment = *link.add_fragments();
    fragment.set_name(input.name());
    if (input.recipe().empty()) {
      fragment.mutable_code()->set_digest(input.digest());
      continue;
    }
    const std::optional<records::Recipe> source = cache.GetMessage<records::Recipe>(input.recipe());
    if (!source)
      return absl::NotFoundError(absl::StrCat("the recipe of ", input.name(), " was evicted"));
    AddSource(*source, link.fragments_size() - 1, *fragment.mutable_source(), request);
  }
  link.add_targets(target.Name());
  link.set_format(recipe.task().link().to_ptx() ? v1::FORMAT_PTX : v1::FORMAT_UNSPECIFIED);
  *link.mutable_toolchain() = toolchain;
  *link.mutable_options() = recipe.task().options();
  link.set_lto(recipe.task().link().lto());
  return request;
}

// The toolchains to try in turn: the one asked for, or else the recipe's own, then any.
std::vector<v1::ToolchainChoice> ToolchainsFor(const v1::WarmRequest& request,
                                               const records::Task& task) {
  if (request.toolchain().ByteSizeLong() > 0) return {request.toolchain()};
  std::vector<v1::ToolchainChoice> choices(3);
  choices[0].set_library_identity(task.library());
  choices[1].set_library_identity(task.library());
  choices[1].set_library_path(task.library_path());
  return choices;
}

absl::StatusOr<v1::Origin> Rebuild(Service& service, const v1::WarmRequest& request,
                                   const records::Recipe& recipe, const Arch& target, Peer& peer) {
  absl::StatusOr<v1::BuildResponse> response;
  for (const v1::ToolchainChoice& toolchain : ToolchainsFor(request, recipe.task())) {
    CUBIND_ASSIGN_OR_RETURN(const v1::BuildRequest build,
                            RequestFor(service.cache(), recipe, target, toolchain));
    response = service.Build(build, {.name = "warm", .is_background = true}, peer);
    if (!absl::IsFailedPrecondition(response.status())) break;
  }
  CUBIND_RETURN_IF_ERROR(response.status());
  const v1::Result& result = response->results(0);
  if (result.succeeded()) return result.origin();
  const std::string& log = result.fragment_logs().empty() || !result.log().empty()
                               ? result.log()
                               : result.fragment_logs(0).log();
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    if (absl::StrContains(line, "error") || absl::StrContains(line, "fatal"))
      return absl::InvalidArgumentError(line);
  }
  return absl::InvalidArgumentError("it does not build");
}

// The digests of the cache's recipes, most used first. Of those that differ only in their
// target, one is enough.
std::vector<std::string> DistinctRecipes(ResultCache& cache) {
  std::vector<std::string> recipes;
  absl::flat_hash_set<Digest> seen;
  for (const Digest& key : cache.local().EntriesMostUsedFirst()) {
    const std::optional<records::Entry> entry = cache.PeekEntry(key);
    auto recipe = entry ? cache.GetMessage<records::Recipe>(entry->recipe()) : std::nullopt;
    if (!entry || !recipe) continue;
    recipe->mutable_task()->mutable_target()->resize(2);  // "sm" or "co".
    if (seen.insert(
                ResultKey(TaskKey(recipe->task(), ""), ManifestDigest(recipe->client_files()), {}))
            .second) {
      recipes.push_back(entry->recipe());
    }
  }
  return recipes;
}

v1::WarmProgress WarmOne(Service& service, const v1::WarmRequest& request,
                         const std::string& recipe_digest, Arch target, Peer& peer) {
  v1::WarmProgress progress;
  absl::StatusOr<v1::Origin> origin = absl::NotFoundError("the recipe was evicted");
  if (const auto recipe = service.cache().GetMessage<records::Recipe>(recipe_digest)) {
    // A program that asked for PTX will ask for PTX again.
    target.is_virtual = absl::StartsWith(recipe->task().target(), "compute");
    progress.set_name(NameOf(recipe->task()));
    origin = Rebuild(service, request, *recipe, target, peer);
  }
  progress.set_target(target.Name());
  progress.set_origin(origin.value_or(v1::ORIGIN_UNSPECIFIED));
  progress.set_problem(WithShortVirtualFolders(origin.status().message()));
  return progress;
}

}  // namespace

absl::Status Warm(Service& service, const v1::WarmRequest& request,
                  const std::function<void(const v1::WarmProgress&)>& report,
                  const std::function<bool()>& is_cancelled) {
  if (request.targets().empty()) return absl::InvalidArgumentError("the request names no target");
  std::vector<Arch> targets;
  for (const std::string& name : request.targets()) {
    CUBIND_ASSIGN_OR_RETURN(targets.emplace_back(), Arch::Parse(name));
  }
  // A wrong target or toolchain is one error, not one for each recipe.
  const absl::Status usable =
      service.toolchains().Choose(request.toolchain(), {.targets = targets}).status();
  if (absl::IsInvalidArgument(usable) || request.toolchain().ByteSizeLong() > 0)
    CUBIND_RETURN_IF_ERROR(usable);

  const std::vector<std::string> recipes = DistinctRecipes(service.cache());
  const size_t total = recipes.size() * targets.size();
  std::atomic<size_t> next = 0;
  absl::Mutex mutex;
  size_t done = 0;
  const auto work = [&] {
    AbsentClient peer(is_cancelled);
    for (size_t i = next++; i < total && !is_cancelled(); i = next++) {
      v1::WarmProgress progress =
          WarmOne(service, request, recipes[i / targets.size()], targets[i % targets.size()], peer);
      const absl::MutexLock lock(&mutex);
      progress.set_done(++done);
      progress.set_total(total);
      report(progress);
    }
  };
  std::vector<std::jthread> threads;
  for (uint32_t i = 0; i < service.config().workers; ++i) threads.emplace_back(work);
  threads.clear();
  return is_cancelled() ? absl::UnavailableError("warming was cut short") : absl::OkStatus();
}

}  // namespace cubind
