// Cache records. A damaged one is a miss, and a sound one with any content can be read.

#include <cstdlib>
#include <filesystem>

#include "cache/keys.h"
#include "cache/local/local_store.h"
#include "cache/tier.h"
#include "server/tool/tool.h"

namespace cubind {
namespace {

void Check(absl::string_view bytes) {
  // It is closed at the end, or RocksDB would leak the work that it has queued.
  static const auto store = LocalStore::Open(std::filesystem::current_path(), 64 << 20).value();
  Tier cache(*store);
  const Digest key = Digest::Of("key");
  store
      ->Put(
          {{Table::kEntries, key, bytes}, {Table::kLists, key, bytes}, {Table::kBlobs, key, bytes}})
      .IgnoreError();
  if (cache.GetEntry(key) || !cache.GetShapes(key).empty()) std::abort();
  if (cache.GetBlob(key).has_value() != (bytes == "key")) std::abort();

  records::Entry entry;
  records::Recipe recipe;
  const int size = static_cast<int>(bytes.size());
  if (!recipe.ParseFromArray(bytes.data(), size)) return;
  if (!entry.ParseFromArray(bytes.data(), size)) entry.Clear();
  const Tool* tool = Tool::Of(recipe.task());
  if (tool == nullptr) return;
  const Digest task = tool->KeyOf(recipe.task(), tool->NameOf(recipe.task()));
  const Digest result = ResultKey(task, ManifestDigest(recipe.client_files()), {});
  cache.PutResult(task, result, recipe, {}, entry);
  cache.GetShapes(task);
  if (cache.GetEntry(result).value().log() != entry.log()) std::abort();
}

}  // namespace
}  // namespace cubind

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cubind::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
