#pragma once

#include <string>
#include <vector>

#include "client/wire/message.h"

// Work that a framework does in its own process. The guest sends a DepositQuery, and gets a
// DepositAnswer. If that is the lease, it sends MadeFiles, or hangs up to pass the lease on.
namespace cubind {

// Request in guest/python/_cubind_deposits.py says what each kind means.
struct KeyPart {
  enum class Kind : uint8_t {
    kTerm,
    kFile,
    kProgram,
    kHeldPath,
    kOrigin,
    kLibrary,
    kFolder,
    kVariable,
    kLast = kVariable
  };

  Kind kind = Kind::kTerm;
  std::string label;
  // Of a variable, its value.
  std::string path;
  // Of a file, program or library, as DEVICE:INODE. Of a folder, the guest's FileSystemView().
  std::string inode;
};

// v1::DepositRequest describes the fields.
struct DepositQuery {
  static constexpr MessageKind kKind = MessageKind::kDepositQuery;
  // kFind never gives the lease.
  enum class Mode : uint8_t { kFindOrMake, kPut, kReplace, kFind, kLast = kFind };

  Mode mode = Mode::kFindOrMake;
  std::string tool;
  std::string name;
  std::string target;
  std::string input_digest;
  std::vector<KeyPart> parts;
};

struct DepositFile {
  std::string name;
  std::string data;
};

struct DepositAnswer {
  static constexpr MessageKind kKind = MessageKind::kDepositAnswer;
  bool is_lease = false;
  std::vector<DepositFile> files;
};

struct SeenFile {
  // As FrameworkView has it.
  std::string path;
  bool is_read = false;
  // As FileAccess has it.
  std::string found;
};

// What the work was seen to depend on, beside the parts of its key.
struct Sightings {
  std::vector<SeenFile> files;
  std::vector<std::string> variables;
};

struct MadeFiles {
  static constexpr MessageKind kKind = MessageKind::kMadeFiles;
  bool succeeded = false;
  double seconds = 0;
  std::vector<DepositFile> files;
  // Those that --verify passes over, as they may differ between two results that are both right.
  std::vector<std::string> uncompared;
  Sightings seen;
  // Why work that went well must not be stored, or "".
  std::string refusal;
};

}  // namespace cubind
