// Random trees of headers and random edits, with NVRTC on the real disk as the oracle.

#include <filesystem>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

// The include folders have different parents, so ".." out of each leads elsewhere.
const Words kFolders = {"p/src", "p/a", "q/b", "p", "q", "p/a/sub", "q/b/sub"};
constexpr int kNames = 5;

class Tree {
 public:
  explicit Tree(uint32_t seed) : random_(seed) {
    for (const std::string& folder : kFolders) fs::create_directories(root_ / folder);
    fs::create_directory_symlink(root_ / "q/b", root_ / "p/link");
    for (int name = 0; name < kNames; ++name) {
      for (const std::string& folder : kFolders) {
        if (Pick(4) > 0) Replace(absl::StrCat(root_ / folder, "/", name, ".h"), HeaderText(name));
      }
    }
    for (int i = 0; i < 4; ++i) prologue_ += IncludeLine(-1);
    options_ = {"-I" + (root_ / "p/a"), "-I" + (root_ / (Pick(2) == 0 ? "q/b" : "p/link"))};
    if (Pick(3) == 0) options_.push_back("--pre-include=" + (root_ / "q/4.h"));
  }

  // Sources of one tree differ only after their includes.
  SourceSpec Source(int body) const {
    return Text(absl::StrCat(prologue_, "__device__ int body = ", body, ";\n"), options_,
                root_ / "p/src/k.cu");
  }

  // The same with includes after the code, which may name the prologue's headers in other ways.
  SourceSpec SourceThatGoesOn(int body) {
    SourceSpec source = Source(body);
    std::string text(source.text.data());
    for (int i = Pick(3); i > 0; --i) text += IncludeLine(-1);
    source.text = Blob(text);
    return source;
  }

  // Makes the prologue worth a precompiled header.
  void AddBallast() {
    root_.Write("p/src/ballast.h", "//" + std::string(300 << 10, 'x') + "\n");
    prologue_ += "#include \"ballast.h\"\n";
  }

  void EditUnrelatedFile() {
    const std::string& folder = kFolders[Pick(kFolders.size())];
    root_.Write(absl::StrCat(folder, "/unrelated", Pick(3), ".h"), absl::StrCat(random_()));
  }

  // Returns what it did.
  std::string Edit() {
    const int name = Pick(kNames);
    const std::string path = AnyPath(name);
    const std::string other = AnyPath(name);
    const bool exists = fs::is_regular_file(path, ignored_);
    switch (exists ? Pick(7) : 3 + Pick(4)) {
      case 0:
        ChangeValueKeepingSizeAndTime(path);
        return "a value changed in " + path;
      case 1:
        fs::remove(path);
        return "deleted " + path;
      case 2:
        Replace(path, Contents(path));
        return "replaced by a copy: " + path;
      case 3:
        fs::remove(path);
        fs::create_symlink(other, path);
        return absl::StrCat(path, " links to ", other);
      case 4:
        fs::remove(path);
        fs::create_hard_link(other, path, ignored_);
        return absl::StrCat(path, " is a hard link to ", other);
      case 5:
        fs::remove(root_ / "p/link");
        fs::create_directory_symlink(root_ / kFolders[Pick(kFolders.size())], root_ / "p/link");
        return "the link to an include folder was retargeted";
      default:
        Replace(path, HeaderText(name));
        return "wrote " + path;
    }
  }

  int Pick(size_t count) { return static_cast<int>(random_() % count); }

 private:
  std::string AnyPath(int name) {
    return absl::StrCat(root_ / kFolders[Pick(kFolders.size())], "/", name, ".h");
  }

  // A header includes only higher names, so there are no cycles.
  std::string IncludeLine(int includer) {
    const int name = includer + 1 + Pick(kNames - includer - 1);
    const Words prefixes = {"", "", "", "../", "../", "sub/", "sub/../", "./", ".//", root_ / "q/"};
    const std::string path = absl::StrCat(prefixes[Pick(prefixes.size())], name, ".h");
    const std::string quoted = Pick(2) == 0 ? "\"" + path + "\"" : "<" + path + ">";
    const std::string line = Pick(4) == 0
                                 ? absl::StrCat("#undef H\n#define H ", quoted, "\n#include H\n")
                                 : absl::StrCat("#include ", quoted, "\n");
    return Pick(8) == 0 ? line
                        : absl::StrCat("#if __has_include(", quoted, ")\n", line, "#endif\n");
  }

  // The code shows which files were read, in what order, and whether more than once.
  std::string HeaderText(int name) {
    std::string text = Pick(2) == 0 ? "#pragma once\n" : "";
    const std::string id = absl::StrCat(random_());
    absl::StrAppend(&text, "#ifndef SEEN", id, "\n#define SEEN", id, "\n__device__ int v", id, "(",
                    1000 + Pick(9000), ");\n#elif !defined(AGAIN", id, ")\n#define AGAIN", id,
                    "\n__device__ int again", id, ";\n#endif\n");
    for (int i = Pick(3); i > 0 && name + 1 < kNames; --i) text += IncludeLine(name);
    return text;
  }

  void Replace(const std::string& path, const std::string& text) {
    fs::remove(path);
    root_.Write(path.substr(root_.path().size() + 1), text);
  }

  void ChangeValueKeepingSizeAndTime(const std::string& path) {
    std::string text = Contents(path);
    const fs::file_time_type mtime = fs::last_write_time(path);
    text.replace(text.find('(') + 1, 4, absl::StrCat(1000 + Pick(9000)));
    root_.Write(path.substr(root_.path().size() + 1), text);
    fs::last_write_time(path, mtime);
  }

  std::mt19937 random_;
  TempFolder root_;
  std::string prologue_;
  Words options_;
  std::error_code ignored_;
};

struct Tally {
  int hits = 0;
  int compiles = 0;
  int errors = 0;
};

void ExpectAsNvrtc(Connection& client, const SourceSpec& source, Tally& tally) {
  const v1::Result result = Build(client, For(source, "sm_90", v1::FORMAT_PTX));
  const DirectResult direct = Directly(source);
  SCOPED_TRACE(source.text.data());
  // docs/internals/nvrtc.md lists this difference.
  ASSERT_EQ(result.log(),
            absl::StrReplaceAll(direct.log, {{": Too many levels of symbolic links", ""}}));
  ASSERT_EQ(result.output().data(), direct.ptx);
  ++(!result.succeeded()                   ? tally.errors
     : result.origin() == v1::ORIGIN_CACHE ? tally.hits
                                           : tally.compiles);
}

TEST(HeaderProperty, TwoFilesThatNvrtcTakesForOneByTheirPathsAreTakenSo) {
  const TempFolder root;
  root.Write("p/n.h", "#pragma once\n#undef N\n#define N 1\n");
  root.Write("q/n.h", "#pragma once\n#undef N\n#define N 2\n");
  root.Write("q/b/empty.h", "");
  fs::create_directory_symlink(root / "q/b", root / "p/link");
  const SourceSpec source = Text("#include <../n.h>\n#include \"n.h\"\n" + Storing("N"),
                                 {"-I" + (root / "p/link")}, root / "p/k.cu");
  ASSERT_TRUE(Directly(source).cubin == Directly(Text(Storing("2"))).cubin);
  const OwnDaemon daemon;
  daemon.Export();
  for (const v1::Origin origin : {v1::ORIGIN_COMPILED, v1::ORIGIN_CACHE}) {
    Connection client({});
    const v1::Result result = Build(client, For(source));
    EXPECT_THAT(result, HasCode(Directly(source).cubin));
    EXPECT_EQ(result.origin(), origin);
  }
}

TEST(HeaderProperty, NoAnswerIsStaleAndNoUnrelatedEditCompiles) {
  const OwnDaemon daemon;
  daemon.Export();
  Connection client({});
  Tally tally;
  for (int seed = 0; seed < Times(20, 200); ++seed) {
    Tree tree(seed);
    for (int step = 0; step < 25; ++step) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", step, ": ", tree.Edit()));
      const int errors = tally.errors;
      ASSERT_NO_FATAL_FAILURE(ExpectAsNvrtc(client, tree.Source(0), tally));
      if (tally.errors > errors) continue;
      tree.EditUnrelatedFile();
      ASSERT_EQ(Build(client, For(tree.Source(0))).origin(), v1::ORIGIN_CACHE);
    }
  }
  std::cout << tally.hits << " hits, " << tally.compiles << " compiles, " << tally.errors
            << " errors\n";
  // Otherwise the trees have become too tame to show anything.
  EXPECT_GT(tally.hits, 100);
  EXPECT_GT(tally.compiles, 50);
  EXPECT_GT(tally.errors, 5);
}

TEST(HeaderProperty, NoAnswerIsStaleWithPrecompiledHeaders) {
  if (!CompileDirectly({"k.cu", "", {"--pch-messages=false"}}).succeeded) {
    GTEST_SKIP() << "this NVRTC has no precompiled headers";
  }
  const OwnDaemon daemon;
  daemon.Export();
  Connection client({});
  Tally tally;
  for (int seed = 0; seed < Times(6, 60); ++seed) {
    Tree tree(seed);
    tree.AddBallast();
    // Each body is new, so each step is a compile, for which a header may be at hand.
    for (int step = 0; step < 40; ++step) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", step, ": ", step < 6 ? "" : tree.Edit()));
      ASSERT_NO_FATAL_FAILURE(ExpectAsNvrtc(client, tree.SourceThatGoesOn(step), tally));
    }
  }
  const v1::Stats stats = daemon.stats();
  std::cout << stats.precompiled_headers() << " made, " << stats.precompiled_header_uses()
            << " uses\n";
  EXPECT_GT(stats.precompiled_header_uses(), 20U);
}

}  // namespace
}  // namespace cubind::test
