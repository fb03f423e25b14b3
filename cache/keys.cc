#include "cache/keys.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"

namespace cubind {
namespace {

// Changes whenever equal keys could stand for different results.
constexpr absl::string_view kKeyVersion = "1";

absl::string_view Flag(bool value) { return value ? "1" : "0"; }

void AddCompile(const records::Compile& compile, Hasher& hasher) {
  hasher.Field("name", compile.name());
  for (const std::string& expression : compile.name_expressions()) {
    hasher.Field("name expression", expression);
  }
  hasher.Field("source", compile.text());
  for (const records::Header& header : compile.headers()) {
    hasher.Field("header name", header.name()).Field("header", header.digest());
  }
  hasher.Field("working directory", compile.working_directory());
  hasher.Field("strict", Flag(compile.strict()));
  hasher.Field("toolkit headers", Flag(compile.toolkit_headers()));
}

// An input's kind follows from its content, so its digest stands for both.
void AddLink(const records::Link& link, Hasher& hasher) {
  for (const records::LinkInput& input : link.inputs()) hasher.Field("input", input.digest());
  hasher.Field("lto", absl::StrCat(static_cast<int>(link.lto())));
  hasher.Field("to ptx", Flag(link.to_ptx()));
}

}  // namespace

Digest TaskKey(const records::Task& task, absl::string_view salt) {
  Hasher hasher;
  hasher.Field("key version", kKeyVersion).Field("salt", salt);
  hasher.Field("library", task.library()).Field("target", task.target());
  for (const std::string& option : task.options()) hasher.Field("option", option);
  if (task.has_link()) {
    AddLink(task.link(), hasher);
  } else {
    AddCompile(task.compile(), hasher);
  }
  return hasher.Finish();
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

std::string NameOf(const records::Task& task) {
  if (!task.has_link()) return std::string(FileNameOf(task.compile().name()));
  return absl::StrJoin(task.link().inputs(), " + ", [](std::string* out, const auto& input) {
    absl::StrAppend(out, FileNameOf(input.name()));
  });
}

Digest HistoryKey(const records::Task& task) {
  // Links that start with the same fragment are relatives, whatever follows.
  const bool is_link = task.has_link() && !task.link().inputs().empty();
  return Hasher()
      .Field(is_link ? "link history" : "compile history",
             FileNameOf(is_link ? task.link().inputs(0).name() : task.compile().name()))
      .Finish();
}

}  // namespace cubind
