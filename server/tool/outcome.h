#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "base/blob.h"
#include "records.pb.h"

namespace cubind {

// What a tool said of the code that it was given.
struct Verdict {
  // The first output of that format, or null.
  const records::Output* FindOutput(v1::Format format) const;
  // Null if the request had no need of it.
  const Blob* BytesOf(const records::Output& output) const;

  Digest key;
  records::Entry entry;
  std::vector<Blob> outputs;
  // As Result.may_change in cubind.proto.
  bool may_change = false;
  // Of a fresh compile: a name that was made of its seed could meet itself in a link.
  bool may_clash = false;
};

// How a job ended, or what the cache had for it.
struct Outcome {
  struct Built : Verdict {};
  struct CodeError : Verdict {};
  // A crash, a limit or a refusal.
  struct Fault {
    absl::Status status;
  };
  // The job lost its client. Another that waits for it may try.
  struct Abandoned {
    absl::Status status;
  };
  // The job did not run, because another replica or request had got there first.
  struct Deferred {};

  // CANCELLED is a job that was abandoned, and any other status a fault.
  static Outcome Of(absl::Status failure);

  const Built* built() const { return std::get_if<Built>(&ending); }
  // Null unless the tool got as far as judging the code.
  const Verdict* verdict() const;
  Verdict* verdict();
  // Why there is no verdict, or OK.
  absl::Status status() const;
  // Whether it belongs in the cache.
  bool IsStored() const;

  std::variant<Deferred, Built, CodeError, Fault, Abandoned> ending;
  // What the job saw, if it ran. A waiter must see the same to share the outcome.
  records::Recipe recipe;
  // False if it could end otherwise with that very recipe, as when it reads the clock.
  bool is_repeatable = true;
};

// An outcome, and how the request came by it.
struct Answer {
  std::shared_ptr<const Outcome> outcome;
  v1::Origin origin = v1::ORIGIN_UNSPECIFIED;
};

}  // namespace cubind
