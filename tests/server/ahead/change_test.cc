#include "server/ahead/change.h"

#include <gmock/gmock.h>

namespace cubind {
namespace {

using ::testing::ElementsAre;
using Words = std::vector<std::string>;

records::Recipe With(const Words& options) {
  records::Recipe recipe;
  recipe.mutable_task()->mutable_compile();
  recipe.mutable_task()->mutable_options()->Add(options.begin(), options.end());
  return recipe;
}

Words After(const Words& before, const Words& after, const Words& other) {
  Change change;
  change.Learn(With(before), With(after));
  const records::Recipe changed = change.Applied(With(other));
  return {changed.task().options().begin(), changed.task().options().end()};
}

records::Recipe Reading(const std::vector<std::pair<std::string, std::string>>& files) {
  records::Recipe recipe;
  for (const auto& [path, digest] : files) {
    records::File& file = *recipe.mutable_client_files()->add_files();
    file.set_path(path);
    file.set_digest(digest);
    file.set_read(!digest.empty());
    file.set_kind(digest.empty() ? v1::FILE_KIND_MISSING : v1::FILE_KIND_REGULAR);
  }
  return recipe;
}

TEST(Change, MovesAnOptionToTheSamePlaceAmongOthers) {
  EXPECT_THAT(After({"a", "own1"}, {"a", "own1", "new"}, {"a", "own2"}),
              ElementsAre("a", "own2", "new"));
  EXPECT_THAT(After({"a", "own1"}, {"a", "new", "own1"}, {"a", "own2"}),
              ElementsAre("a", "new", "own2"));
  EXPECT_THAT(After({"own1", "z"}, {"own1", "new", "z"}, {"own2", "z"}),
              ElementsAre("own2", "new", "z"));
  EXPECT_THAT(After({"own1"}, {"new", "own1"}, {"own2"}), ElementsAre("new", "own2"));
  EXPECT_THAT(After({"old", "own1"}, {"own1"}, {"own2", "old"}), ElementsAre("own2"));
  EXPECT_THAT(After({"old", "own1"}, {"own1"}, {"own2"}), ElementsAre("own2"));
  EXPECT_THAT(After({"x=1", "own1", "y=1"}, {"x=2", "own1", "y=2"}, {"x=1", "own2", "y=1"}),
              ElementsAre("x=2", "own2", "y=2"));
}

TEST(Change, FollowsAHeaderByContentAndAddsUpWhatItLearns) {
  Change change;
  change.Learn(Reading({{"/0/a.h", "a1"}}), Reading({{"/0/a.h", "a2"}}));
  change.Learn(Reading({{"/0/b.h", "b1"}, {"/0/c.h", ""}}),
               Reading({{"/0/b.h", "b2"}, {"/0/c.h", "c"}}));
  const records::Recipe other = change.Applied(
      Reading({{"/1/a.h", "a1"}, {"/0/a.h", "own"}, {"/0/b.h", "b1"}, {"/0/c.h", ""}}));
  Words digests;
  for (const records::File& file : other.client_files().files()) digests.push_back(file.digest());
  EXPECT_THAT(digests, ElementsAre("a2", "own", "b2", "c"));
}

}  // namespace
}  // namespace cubind
