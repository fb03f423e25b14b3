#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "cache/tier.h"
#include "server/ahead/change.h"
#include "server/ahead/trails.h"

namespace cubind {

// A job that a run had to wait for.
struct Trigger {
  TrailStep step;
  // Of its request.
  v1::ToolchainChoice choice;
  google::protobuf::RepeatedPtrField<v1::Toolkit> toolkits;
};

// A request that a run will probably make.
struct Guess {
  // Its offers stand in for the client's files.
  v1::BuildRequest request;
  // The files that it is a guess for.
  std::shared_ptr<const records::Recipe> premise;
  // What the earlier run got in its place.
  records::Entry earlier;
};

// What is guessed for one run of a program, and whether that still pays. It does no job itself.
class Guesswork {
 public:
  // `reach` guesses may go unused before it stops.
  Guesswork(Tier& cache, int reach) : cache_(cache), reach_(reach), credit_(reach) {}

  // Goes on from the first of the sequels whose start the cache still has.
  void Follow(Trigger trigger, const std::vector<std::vector<TrailStep>>& sequels);

  // Nothing if all are made, too many are unused, or the next needs what a running one yields. Each
  // must go to Finish, with null if it failed.
  std::optional<Guess> Next();
  void Finish(const Guess& guess, const v1::Result* result);

  // The run has got a result that was not built for it.
  void NoteTaken(const Digest& result_key);

 private:
  struct Stored {
    records::Entry entry;
    records::Recipe recipe;
  };

  std::optional<Stored> Read(const Digest& result_key);
  bool NeedsRunning(const records::Task& task) const;
  std::optional<Guess> GuessFor(Stored earlier);
  void NoteUse();

  Tier& cache_;
  const int reach_;
  // How many more guesses may be made before one is used.
  int credit_;
  int triggers_since_use_ = 0;

  Change change_;
  Trigger trigger_;
  std::string trigger_library_;
  std::deque<TrailStep> steps_;
  // Digests of the premises so far.
  absl::flat_hash_set<Digest> made_;
  // The earlier run's outputs whose successors are being built.
  std::vector<std::string> running_outputs_;
  // Keys of results. The run may take one before its guess has finished.
  absl::flat_hash_set<Digest> built_;
  absl::flat_hash_set<Digest> taken_;
};

}  // namespace cubind
