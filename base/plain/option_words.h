#pragma once

#include "base/plain/strings.h"

// What the daemon and a build in the process both need to know of single options.
namespace cubind {

// Whether arguments handed on to ptxas or another inner tool could name a file.
bool NamesFile(AnyText arguments);

// nvJitLink trims nothing, and knows an option by how it starts.
inline bool AsksLinkerForLto(AnyText word) {
  return word.starts_with("-lto") || word.starts_with("-dlto");
}
inline bool AsksLinkerForPtx(AnyText word) { return word.starts_with("-ptx"); }
inline bool HandsLinkerAFile(AnyText word) { return word.starts_with("-X") && NamesFile(word); }

}  // namespace cubind
