#pragma once

#include <set>
#include <string>
#include <vector>

#include "client/agent/programs/call_folders.h"
#include "client/agent/programs/mentions.h"
#include "client/agent/programs/products.h"
#include "client/agent/programs/tool.h"

namespace cubind::agent {

// The caller's paths that reached a result, by the labels of CallFolders::NameOf.
struct HeldPaths {
  // A caller who accepts paths may have others for these, which show in __FILE__, asserts and
  // debug information.
  std::set<std::string> shown;
  // With others for these, the result would not link, or would use other files.
  std::set<std::string> needed;
  // nvcc would give the next compile other names, even with the same paths.
  bool has_random_names = false;
};

// `messages` are the tool's other outputs, without the paths that a hit can put right.
HeldPaths FindHeldPaths(const CallFolders& folders, const std::vector<FileAccess>& accesses,
                        const FolderMentions& mentions, const Products& products,
                        const std::string& messages, const CallFiles& files);

}  // namespace cubind::agent
