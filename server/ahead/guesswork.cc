#include "server/ahead/guesswork.h"

#include <algorithm>
#include <utility>

#include "server/tool/tool.h"

namespace cubind {

void Guesswork::Follow(Trigger trigger, const std::vector<std::vector<TrailStep>>& sequels) {
  const std::optional<Stored> after = Read(trigger.step.result_key);
  for (const std::vector<TrailStep>& sequel : sequels) {
    const std::optional<Stored> before = Read(sequel.front().result_key);
    if (!before || !after) continue;
    change_.Learn(before->recipe, after->recipe);
    for (const records::Output& was : before->entry.outputs()) {
      for (const records::Output& is : after->entry.outputs()) {
        if (was.format() == is.format()) change_.Replace(was.digest(), is.digest());
      }
    }
    trigger_ = std::move(trigger);
    trigger_library_ = after->recipe.task().library();
    steps_.assign(sequel.begin() + 1, sequel.end());
    // A miss may have shown what the guesses before it lacked, but that is believed less each time.
    credit_ = std::max(credit_, reach_ >> std::min(2 * triggers_since_use_++, 30));
    return;
  }
}

std::optional<Guess> Guesswork::Next() {
  while (credit_ > 0 && !steps_.empty()) {
    std::optional<Stored> earlier = Read(steps_.front().result_key);
    if (earlier && NeedsRunning(earlier->recipe.task())) break;
    steps_.pop_front();
    std::optional<Guess> guess = earlier ? GuessFor(*std::move(earlier)) : std::nullopt;
    if (!guess) continue;
    --credit_;
    for (const records::Output& output : guess->earlier.outputs()) {
      running_outputs_.push_back(output.digest());
    }
    return guess;
  }
  return std::nullopt;
}

void Guesswork::Finish(const Guess& guess, const v1::Result* result) {
  for (const records::Output& was : guess.earlier.outputs()) {
    running_outputs_.erase(std::ranges::find(running_outputs_, was.digest()));
    if (result == nullptr) continue;
    const auto follow = [&](const v1::Output& is) {
      if (was.format() == is.format()) change_.Replace(was.digest(), is.digest());
    };
    follow(result->output());
    std::ranges::for_each(result->other_outputs(), follow);
  }
  if (result == nullptr) return;
  const Digest key = Digest::FromBytes(result->key()).value_or(Digest());
  if (result->origin() != v1::ORIGIN_COMPILED) {
    ++credit_;  // It took no worker.
  } else if (taken_.erase(key) > 0) {
    NoteUse();
  } else {
    built_.insert(key);
  }
}

void Guesswork::NoteTaken(const Digest& result_key) {
  if (built_.erase(result_key) > 0) {
    NoteUse();
  } else {
    taken_.insert(result_key);
  }
}

std::optional<Guesswork::Stored> Guesswork::Read(const Digest& result_key) {
  std::optional<records::Entry> entry = cache_.PeekEntry(result_key);
  if (!entry) return std::nullopt;
  std::optional<records::Recipe> recipe = cache_.GetMessage<records::Recipe>(entry->recipe());
  if (!recipe || Tool::Of(recipe->task()) == nullptr) return std::nullopt;
  return Stored{*std::move(entry), *std::move(recipe)};
}

bool Guesswork::NeedsRunning(const records::Task& task) const {
  return std::ranges::any_of(Tool::Of(task)->InputsOf(task), [&](const Input& input) {
    return std::ranges::count(running_outputs_, input.digest) > 0;
  });
}

std::optional<Guess> Guesswork::GuessFor(Stored earlier) {
  const auto premise =
      std::make_shared<const records::Recipe>(change_.Applied(std::move(earlier.recipe)));
  const records::Task& task = premise->task();
  const absl::StatusOr<Arch> target = Arch::Parse(task.target());
  if (!target.ok() || !made_.insert(Digest::Of(premise->SerializeAsString())).second) {
    return std::nullopt;
  }

  // A choice that names one library says nothing about the other's jobs.
  const v1::ToolchainChoice& asked = trigger_.choice;
  const bool is_as_asked = task.library() == trigger_library_ ||
                           (asked.library_identity().empty() && asked.library_path().empty());
  v1::ToolchainChoice own;
  own.set_library_identity(task.library());
  own.set_library_path(task.library_path());

  const auto widened = [&](records::Recipe recipe) {
    change_.AddNewFiles(*recipe.mutable_client_files());
    return recipe;
  };
  const auto read = [&](absl::string_view digest) -> std::optional<records::Recipe> {
    std::optional<records::Recipe> part = cache_.GetMessage<records::Recipe>(digest);
    if (!part) return std::nullopt;
    return widened(change_.Applied(*std::move(part)));
  };
  absl::StatusOr<v1::BuildRequest> request =
      Tool::Of(task)->RequestFor(widened(*premise), *target, is_as_asked ? asked : own, read);
  if (!request.ok()) return std::nullopt;
  if (is_as_asked) *request->mutable_toolkits() = trigger_.toolkits;
  // Nobody could be asked for a toolkit's headers.
  for (v1::Toolkit& toolkit : *request->mutable_toolkits()) toolkit.clear_file_system();
  return Guess{*std::move(request), premise, std::move(earlier.entry)};
}

void Guesswork::NoteUse() {
  credit_ = std::min(credit_ + 2, reach_);
  triggers_since_use_ = 0;
}

}  // namespace cubind
