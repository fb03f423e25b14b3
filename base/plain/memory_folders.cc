#include "base/plain/memory_folders.h"

#include <charconv>
#include <optional>

#include "base/plain/strings.h"

namespace cubind {
namespace {

constexpr std::string_view kPrefix = "/embedded:";
constexpr std::string_view kNul("\0", 1);

std::optional<std::string_view> TakeField(std::string_view& archive) {
  const size_t end = archive.find('\0');
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view field = archive.substr(0, end);
  archive.remove_prefix(end + 1);
  return field;
}

}  // namespace

std::string MemoryFolders::PathOf(std::string_view name) { return Concat(kPrefix, name); }

bool MemoryFolders::Covers(std::string_view path) { return path.starts_with(kPrefix); }

void MemoryFolders::AddToArchive(std::string& archive, std::string_view path,
                                 std::string_view data) {
  archive += Concat(path, kNul, data.size(), kNul, kNul, data);
}

bool MemoryFolders::Mount(const std::string& root, std::string_view archive) {
  if (nodes_.contains(root)) return nodes_[root].data == archive;
  nodes_[root] = {.is_folder = true, .data = archive};
  while (!archive.empty()) {
    const auto path = TakeField(archive);
    const auto digits = TakeField(archive);
    const auto digest = TakeField(archive);
    size_t size = 0;
    if (!path || !digits || !digest ||
        std::from_chars(digits->begin(), digits->end(), size).ec != std::errc() ||
        size > archive.size()) {
      return false;
    }
    Node& file = Make(Concat(root, "/", *path));
    file.data = archive.substr(0, size);
    file.hex_digest = *digest;
    archive.remove_prefix(size);
  }
  return true;
}

std::string MemoryFolders::CannotMount(const std::string& root) {
  return Concat("the headers of ", root, " are damaged, or other headers have their name");
}

MemoryFolders::Node& MemoryFolders::Make(const std::string& path) {
  const auto [position, is_new] = nodes_.try_emplace(path);
  if (const size_t slash = path.rfind('/'); is_new && slash != std::string::npos) {
    Node& parent = Make(path.substr(0, slash));
    parent.is_folder = true;
    parent.names.push_back(path.substr(slash + 1));
  }
  return position->second;
}

const MemoryFolders::Node* MemoryFolders::Find(std::string_view path) const {
  std::string walked;
  const Node* node = nullptr;
  for (const std::string_view step : Pieces(path, "/")) {
    if (node != nullptr && !node->is_folder) return nullptr;
    if (step == "..") {
      walked.erase(std::min(walked.rfind('/'), walked.size()));
    } else if (step != ".") {
      walked.append("/").append(step);
    }
    const auto found = nodes_.find(walked);
    if (found == nodes_.end()) return nullptr;
    node = &found->second;
  }
  return node != nullptr && !node->is_folder && path.ends_with('/') ? nullptr : node;
}

}  // namespace cubind
