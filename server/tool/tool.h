#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/cuda/arch.h"
#include "protocol.pb.h"
#include "server/tool/differences.h"
#include "server/tool/plan.h"

namespace cubind {

// Bytes that a task names by digest.
struct Input {
  std::string digest;
  std::string name;  // For messages.
};

// How a job's inputs and files are read.
struct ReadingRules {
  // Text is searched for macros that give the name of a file, as are these.
  bool is_text = false;
  std::vector<absl::string_view> other_texts;
  // Whether text is left as it is. Otherwise a byte-order mark goes, and UTF-16 is refused.
  bool is_strict = true;
  bool sees_toolkit = false;
  std::string program_name;
  // Paths that the tool looks at whatever the code says. If it looks at no others, and opens none,
  // its result does not depend on the client's files.
  std::vector<std::string> routine_paths;
};

// All that is particular to one kind of job. A tool has no state.
class Tool {
 public:
  using RecipeReader = std::function<std::optional<records::Recipe>(absl::string_view digest)>;
  using BlobReader = std::function<std::optional<Blob>(absl::string_view digest)>;

  static absl::Span<const Tool* const> All();
  // Both give null for a kind that this version does not know.
  static const Tool* For(const v1::BuildRequest& request);
  static const Tool* Of(const records::Task& task);

  virtual ~Tool() = default;

  // What its jobs are called in logs and metrics, such as "compile".
  virtual absl::string_view kind() const = 0;
  // What users call the tool behind a task, such as "nvrtc".
  virtual std::string ToolNameOf(const records::Task& task) const = 0;
  // The field of v1::Stats that counts them.
  virtual int counter() const = 0;
  // Whether its jobs are done by the clients that ask for them. They then take no worker, and the
  // server cannot build them again.
  virtual bool runs_on_client() const { return false; }
  virtual bool Takes(const v1::BuildRequest& request) const = 0;
  virtual bool Owns(const records::Task& task) const = 0;

  // ---- A request ----

  // `request` must outlive the plan.
  virtual absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const v1::BuildRequest& request,
                                                         const Planning& planning) const = 0;
  virtual v1::ToolchainChoice ChoiceOf(const v1::BuildRequest& /*request*/) const { return {}; }
  // All of a task that is known before it runs.
  virtual Digest KeyOf(const records::Task& task, absl::string_view salt) const = 0;
  // What people call a task.
  virtual std::string NameOf(const records::Task& task) const = 0;

  // ---- Running a job ----

  virtual std::vector<Input> InputsOf(const records::Task& task) const = 0;
  // Valid while `task` is.
  virtual ReadingRules RulesOf(const records::Task& /*task*/) const { return {}; }
  // What a worker is told. The inputs follow it.
  virtual worker::Job OrderFor(const Job& job) const = 0;
  // Whether a precompiled header could stand for the start of its first input.
  virtual bool MayUsePch(const records::Task& /*task*/) const { return false; }
  // Whether a job that failed with this log would fail alike whenever its manifest holds.
  virtual bool IsRepeatableError(absl::string_view /*log*/) const { return false; }

  // ---- Stored recipes ----

  // Equal for the tasks of one name.
  virtual Digest HistoryKeyOf(const records::Task& task) const = 0;
  // Equal for a task and what it becomes with other headers, options, target or toolchain.
  virtual Digest SubjectOf(const records::Task& task) const { return HistoryKeyOf(task); }
  // Equal for the tasks of one main input.
  virtual Digest InputKeyOf(const records::Task& task) const;
  // The lists in which `explain` looks for a task's relatives: by its name, and by that input.
  std::vector<Digest> HistoryKeysOf(const records::Task& task) const;
  // Whether two of those are forms of one program, and do not just share a name.
  virtual bool AreRelated(const records::Task& /*before*/, const records::Task& /*after*/,
                          const BlobReader& /*read*/) const {
    return true;
  }
  // The fields that hold the digest of a recipe by which an input was made.
  virtual std::vector<std::string*> MakersIn(records::Task& /*task*/) const { return {}; }
  // Adds each way in which the tasks differ, beyond library, target and a worker's options.
  virtual void Compare(const records::Task& before, const records::Task& after,
                       Differences& found) const = 0;
  // A request that builds the recipe again. Its offers stand in for the client's files.
  virtual absl::StatusOr<v1::BuildRequest> RequestFor(const records::Recipe& recipe,
                                                      const Arch& target,
                                                      const v1::ToolchainChoice& toolchain,
                                                      const RecipeReader& read) const = 0;
};

}  // namespace cubind
