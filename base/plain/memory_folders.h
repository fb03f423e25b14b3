#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cubind {

// Folders of headers that are in memory, and are looked into as those on a disk are.
//
// An archive holds one folder. For each file it has the path, the size in decimal and the SHA-256
// in hexadecimal (or nothing), each followed by a NUL, and then the bytes. cubind_add_headers puts
// archives into programs, so this form cannot change.
class MemoryFolders {
 public:
  struct Node {
    // Apart from the identity of every other node, and of every file that a FileObserver sees.
    uint64_t identity() const { return reinterpret_cast<uintptr_t>(this); }

    bool is_folder = false;
    std::string_view data;
    std::string_view hex_digest;
    // Of a folder.
    std::vector<std::string> names;
  };

  // Where the folder of that name is. No disk has such a path.
  static std::string PathOf(std::string_view name);
  static bool Covers(std::string_view path);

  static void AddToArchive(std::string& archive, std::string_view path, std::string_view data);

  // The archive must outlive this. Returns false if it is damaged, or another is there.
  bool Mount(const std::string& root, std::string_view archive);
  static std::string CannotMount(const std::string& root);

  // Follows "." and "..". Null if nothing is there.
  const Node* Find(std::string_view path) const;

 private:
  Node& Make(const std::string& path);

  std::map<std::string, Node, std::less<>> nodes_;
};

}  // namespace cubind
