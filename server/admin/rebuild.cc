#include "server/admin/rebuild.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace cubind {
namespace {

// The toolchains to try in turn: the one asked for; or else the recipe's own, among those at hand
// and then where it was, and at last any.
std::vector<v1::ToolchainChoice> ChoicesFor(const v1::WarmRequest& request,
                                            const records::Task& task) {
  if (request.toolchain().ByteSizeLong() > 0) return {request.toolchain()};
  std::vector<v1::ToolchainChoice> choices(3);
  choices[0].set_library_identity(task.library());
  choices[1].set_library_identity(task.library());
  choices[1].set_library_path(task.library_path());
  return choices;
}

absl::Status FirstErrorOf(const v1::Result& result) {
  const std::string& log = result.fragment_logs().empty() || !result.log().empty()
                               ? result.log()
                               : result.fragment_logs(0).log();
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    if (absl::StrContains(line, "error") || absl::StrContains(line, "fatal")) {
      return absl::InvalidArgumentError(line);
    }
  }
  return absl::InvalidArgumentError("it does not build");
}

std::string ToolchainChange(Tier& cache, const records::Task& old, const v1::Result& result) {
  const auto entry = cache.PeekEntry(Digest::FromBytes(result.key()).value_or(Digest()));
  const auto recipe = entry ? cache.GetMessage<records::Recipe>(entry->recipe()) : std::nullopt;
  return absl::StrCat(
      "CUDA ", old.library_version(), " in ", old.library_path(), " is gone or has changed, so ",
      recipe ? "CUDA " + recipe->task().library_version() : "another", " took its place");
}

}  // namespace

absl::StatusOr<Rebuilt> Rebuild(Service& service, const std::shared_ptr<Layers>& layers,
                                const Tool& tool, const records::Recipe& recipe, const Arch& target,
                                const v1::WarmRequest& request,
                                const std::function<bool()>& is_cancelled) {
  Tier& cache = service.tiers().local();
  const auto read = [&](absl::string_view digest) {
    return cache.GetMessage<records::Recipe>(digest);
  };
  AbsentClient peer(is_cancelled);
  absl::Status unfit;
  for (const v1::ToolchainChoice& choice : ChoicesFor(request, recipe.task())) {
    CUBIND_ASSIGN_OR_RETURN(v1::BuildRequest build, tool.RequestFor(recipe, target, choice, read));
    if (choice.library_path().empty()) *build.mutable_toolkits() = request.toolkits();
    // Nobody could be asked for a toolkit's headers.
    for (v1::Toolkit& toolkit : *build.mutable_toolkits()) toolkit.clear_file_system();

    const auto response =
        service.Build(build, {.name = "warm", .is_background = true, .layers = layers}, peer);
    unfit = response.status();
    if (absl::IsFailedPrecondition(unfit)) continue;
    if (absl::IsNotFound(unfit)) {
      return absl::NotFoundError(absl::StrCat(
          unfit.message(), " (it was evicted, or its pack was made without --with-sources)"));
    }
    CUBIND_RETURN_IF_ERROR(response.status());
    const v1::Result& result = response->results(0);
    if (!result.succeeded()) return FirstErrorOf(result);
    const bool is_any = choice.ByteSizeLong() == 0;
    return Rebuilt{result.origin(), is_any ? ToolchainChange(cache, recipe.task(), result) : ""};
  }
  return unfit;
}

}  // namespace cubind
