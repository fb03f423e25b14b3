#include "cache/keys.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace cubind {

Hasher StartTaskKey(const records::Task& task, absl::string_view salt) {
  Hasher hasher;
  hasher.Field("key version", absl::StrCat(std::max(task.key_version(), 1U))).Field("salt", salt);
  hasher.Field("library", task.library()).Field("target", task.target());
  for (const std::string& option : task.options()) hasher.Field("option", option);
  return hasher;
}

Digest ResultKey(const Digest& task_key, const Digest& client_files, const Digest& toolkit_files) {
  return Hasher()
      .Field("task", task_key.view())
      .Field("client files", client_files.view())
      .Field("toolkit files", toolkit_files.view())
      .Finish();
}

Digest ManifestDigest(const records::Manifest& manifest) {
  ManifestHasher hasher;
  for (const records::File& file : manifest.files())
    hasher.Add(file.path(), file.read(), StateOf(file));
  return hasher.Finish();
}

v1::ProbeList ProbesOf(const records::Manifest& manifest) {
  v1::ProbeList list;
  for (const records::File& file : manifest.files()) {
    v1::Probe* probe = list.add_probes();
    probe->set_path(file.path());
    probe->set_read(file.read());
  }
  return list;
}

}  // namespace cubind
