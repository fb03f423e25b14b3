#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "records.pb.h"

namespace cubind {

// How a run of a program differs from an earlier one, as far as its misses have shown: in headers,
// target, toolchain or options.
class Change {
 public:
  // The run had `after` built where the earlier one had `before`.
  void Learn(const records::Recipe& before, const records::Recipe& after);
  // Wherever the earlier run had the one digest or word, this one has the other.
  void Replace(const std::string& before, const std::string& after);

  // What another recipe of the earlier run has probably become.
  records::Recipe Applied(records::Recipe recipe) const;
  // Adds the files that only the misses have looked at, such as a header that is newly included.
  void AddNewFiles(records::Manifest& manifest) const;

 private:
  using Words = std::vector<std::string>;

  // Options that came or went, with their neighbours. A neighbour is empty at an end.
  struct Splice {
    records::Task::KindCase kind = records::Task::KIND_NOT_SET;
    Words removed;
    Words added;
    std::string left;
    std::string right;
  };

  void LearnValues(const google::protobuf::Message& before, const google::protobuf::Message& after);
  void LearnOptions(const records::Task& before, const records::Task& after);
  void LearnFiles(const records::Manifest& before, const records::Manifest& after);
  void ReplaceValues(google::protobuf::Message& message) const;
  void SpliceOptions(records::Task& task) const;

  absl::flat_hash_map<std::string, std::string> values_;
  Splice splice_;
  // By path: those that the earlier recipe lacked, or had as another kind of thing.
  absl::flat_hash_map<std::string, records::File> new_files_;
  uint64_t lessons_ = 0;
};

}  // namespace cubind
