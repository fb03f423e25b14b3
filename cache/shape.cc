#include "cache/shape.h"

#include "cache/keys.h"

namespace cubind {

std::optional<Shape> Shape::Of(const records::Recipe& recipe, std::vector<Blob>& blobs) {
  if (recipe.client_files().files().empty() && recipe.toolkit_files().files().empty()) {
    return std::nullopt;
  }
  const auto add = [&](const records::Manifest& manifest) {
    return blobs.emplace_back(ProbesOf(manifest).SerializeAsString()).digest();
  };
  return Shape{add(recipe.client_files()), add(recipe.toolkit_files())};
}

std::vector<Shape> Shape::AllIn(const records::List& list) {
  std::vector<Shape> shapes;
  for (const absl::string_view item : list.items()) {
    const auto client = Digest::FromBytes(item.substr(0, Digest::kSize));
    const auto toolkit = Digest::FromBytes(absl::ClippedSubstr(item, Digest::kSize));
    if (client && toolkit && shapes.size() < kMaxForOneTask) shapes.push_back({*client, *toolkit});
  }
  return shapes;
}

}  // namespace cubind
