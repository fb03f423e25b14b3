// What a release has promised. A failure here means that users' programs or caches would break:
// mend the code, not the files beside this one, to which lines may only be added.

#include <google/protobuf/descriptor.h>

#include <filesystem>
#include <set>

#include "absl/strings/str_split.h"
#include "cache/keys.h"
#include "cache/local/local_store.h"
#include "cache/tier.h"
#include "proto/stats_table.h"
#include "server/tool/tool.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

const std::string kFolder = CUBIND_RELEASE_FILES;

Words LinesOf(const std::string& name) {
  return absl::StrSplit(Contents(kFolder + "/" + name), '\n', absl::SkipEmpty());
}

// A line for each thing that generated code or the wire depends on.
std::set<std::string> Describe(const google::protobuf::FileDescriptor& file) {
  std::set<std::string> lines;
  const auto add = [&](const auto& item, const std::string& rest) {
    lines.insert(std::string(item->full_name()) + " " + rest);
  };
  for (int i = 0; i < file.message_type_count(); ++i) {
    for (int j = 0; j < file.message_type(i)->field_count(); ++j) {
      const auto* field = file.message_type(i)->field(j);
      const std::string type =
          field->message_type() != nullptr ? std::string(field->message_type()->name())
          : field->enum_type() != nullptr  ? std::string(field->enum_type()->name())
                                           : std::string(field->type_name());
      add(field, absl::StrCat(field->number(), field->is_repeated() ? " repeated " : " ", type,
                              field->containing_oneof() != nullptr ? " oneof" : ""));
    }
  }
  for (int i = 0; i < file.enum_type_count(); ++i) {
    for (int j = 0; j < file.enum_type(i)->value_count(); ++j) {
      add(file.enum_type(i)->value(j), absl::StrCat(file.enum_type(i)->value(j)->number()));
    }
  }
  for (int i = 0; file.service_count() > 0 && i < file.service(0)->method_count(); ++i) {
    const auto* call = file.service(0)->method(i);
    add(call, absl::StrCat(call->client_streaming() ? "stream " : "",
                           std::string(call->input_type()->name()),
                           call->server_streaming() ? " stream " : " ",
                           std::string(call->output_type()->name())));
  }
  return lines;
}

TEST(Release, NoFieldOrCallIsChangedOrRemoved) {
  std::set<std::string> current = Describe(*v1::Stats::descriptor()->file());
  current.merge(Describe(*records::Entry::descriptor()->file()));
  for (const std::string& line : LinesOf("messages.txt")) {
    EXPECT_EQ(current.erase(line), 1U) << "gone or changed: " << line;
  }
  for (const std::string& line : current) ADD_FAILURE() << "add to messages.txt: " << line;
}

TEST(Release, EachCounterHasOneRowThatSaysHowItIsShown) {
  const google::protobuf::Descriptor& stats = *v1::Stats::descriptor();
  for (int i = 0; i < stats.field_count(); ++i) {
    EXPECT_EQ(std::ranges::count(kStatRows, stats.field(i)->number(), &StatRow::field), 1)
        << stats.field(i)->name();
  }
}

TEST(Release, NoFlagIsRemoved) {
  for (const std::string& line : LinesOf("flags.txt")) {
    const Words words = absl::StrSplit(line, ' ');
    const std::set<std::string> help = absl::StrSplit(
        Execute({{CubindProgram(), words[0], "--help"}}).out, absl::ByAnyChar(" \n,[]"));
    for (const std::string& word : words)
      EXPECT_TRUE(help.contains(word)) << words[0] << " " << word;
  }
}

TEST(Release, TheDocumentedLimitsAreTheDefaults) {
  const std::string help = Execute({{CubindProgram(), "serve", "--help"}}).out;
  const Words page = LinesOf("../../docs/reference.md");
  const auto table = std::ranges::find(page, "## Limits");
  ASSERT_GT(page.end() - table, 10);
  for (auto row = table + 3; row != page.end(); ++row) {
    const Words cells = absl::StrSplit(*row, absl::ByAnyChar("|` "), absl::SkipEmpty());
    EXPECT_THAT(help, ::testing::ContainsRegex(absl::StrCat(cells[0], " [A-Z]+ *[=[]", cells[1])));
  }
}

TEST(Release, KeysStayTheSame) {
  records::Task task;
  task.set_library("library");
  task.set_target("sm_90");
  task.add_options("-O3");
  records::Compile& compile = *task.mutable_compile();
  compile.set_name("k.cu");
  compile.set_text("text");
  compile.add_name_expressions("k<1>");
  compile.add_headers()->set_name("h");
  compile.set_working_directory("/");
  compile.set_toolkit_headers(true);
  const Digest compile_key = Tool::Of(task)->KeyOf(task, "salt");
  EXPECT_EQ(compile_key.Hex(), "f9436e12b01b86bd61b11151ecbffaeb7ed104d4cfca5883acecb26c73143453");

  records::Manifest manifest;
  records::File& file = *manifest.add_files();
  file.set_path("/a.h");
  file.set_read(true);
  file.set_kind(v1::FILE_KIND_REGULAR);
  file.set_digest(Digest::Of("a").bytes());
  EXPECT_EQ(ResultKey(compile_key, ManifestDigest(manifest), ManifestDigest({})).Hex(),
            "52ba3a264073896daa84ed3b7aca784f5873a44519ea978440a31e0f93ff191b");

  task.mutable_link()->add_inputs()->set_digest("input");
  EXPECT_EQ(Tool::Of(task)->KeyOf(task, "").Hex(),
            "cbc84ebc831a5f7aee6b72938830979fd75cae0ff41ef863840652a637a24082");
}

// format-1/ was filled by requests/commands.txt, with CUDA 13.0.88.
class FormatOne : public ::testing::Test {
 protected:
  FormatOne() {
    std::filesystem::copy(kFolder + "/format-1", cache_.path(),
                          std::filesystem::copy_options::recursive);
  }
  TempFolder cache_;
};

TEST_F(FormatOne, OpensWhole) {
  const auto store = LocalStore::Open(cache_.path(), 1 << 30).value();
  Tier cache(*store);
  const std::vector<EntryUse> entries = store->ListEntries().value();
  ASSERT_EQ(entries.size(), 4U);
  for (const auto& [key, uses, last_use] : entries) {
    const records::Entry entry = cache.GetEntry(key).value();
    const auto recipe = cache.GetMessage<records::Recipe>(entry.recipe()).value();
    EXPECT_EQ(key, ResultKey(Tool::Of(recipe.task())->KeyOf(recipe.task(), ""),
                             ManifestDigest(recipe.client_files()),
                             ManifestDigest(recipe.toolkit_files())));
    for (const records::Output& output : entry.outputs()) {
      EXPECT_TRUE(cache.GetBlob(Digest::FromBytes(output.digest()).value()));
    }
  }
}

class FormatOneServed : public FormatOne {
 protected:
  void SetUp() override {
    if (Connection(daemon_.settings()).Describe()->toolchains(0).nvrtc_release() != "13.0.88") {
      GTEST_SKIP() << "the toolkit is not CUDA 13.0.88";
    }
  }

  void ExpectEachRequestFrom(const std::string& origin) {
    for (const std::string& line : LinesOf("requests/commands.txt")) {
      const Finished run =
          Execute(daemon_.Client(absl::StrSplit(line, ' '), kFolder + "/requests"));
      EXPECT_THAT(run.out, HasSubstr("\"origin\": \"" + origin + "\"")) << line << run;
    }
  }

  const TestDaemon daemon_{{"--cache-dir", cache_.path()}};
};

// Its workers ran many jobs each, so any of its results may be wrong.
TEST_F(FormatOneServed, KeepsItsResultsButServesNone) {
  ExpectEachRequestFrom("compiled");
  EXPECT_EQ(daemon_.stats().entries(), 8U);
  EXPECT_THAT(Execute(daemon_.Client({"explain"})).out, HasSubstr("an earlier cubind built it"));
}

TEST_F(FormatOneServed, WarmBuildsEachResultAgainForItsOwnTarget) {
  const Finished warm = Execute(daemon_.Client({"warm"}));
  EXPECT_THAT(warm.out, HasSubstr(" 0 not carried over")) << warm;
  EXPECT_EQ(warm.err, "");
  ExpectEachRequestFrom("cache");
  EXPECT_EQ(daemon_.stats().compiles() + daemon_.stats().links(), 4U);
}

}  // namespace
}  // namespace cubind::test
