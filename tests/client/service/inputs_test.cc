// The compiler gets the files and options that it would get by itself, or the user gets an error.

#include <sys/stat.h>

#include <filesystem>

#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;
using Code = absl::StatusCode;

class Inputs : public ::testing::Test {
 protected:
  BuildSpec In(const std::string& text, const Words& options = {}) const {
    BuildSpec spec = For(Text(text, options));
    spec.working_directory = root_.path();
    return spec;
  }

  // It takes no room on the disk.
  std::string Sparse(const std::string& name, uint64_t size) const {
    fs::resize_file(root_.Write(name, "//"), size);
    return root_ / name;
  }

  TempFolder root_;
  TestDaemon daemon_{{"--max-file-size", "8MiB", "--max-request-size", "16MiB"}};
  Connection client_{daemon_.settings()};
};

TEST_F(Inputs, AHeaderThatCannotBeReadIsAnErrorAndNotSkipped) {
  root_.Write("second/h.h", "#define V 2\n");
  const BuildSpec spec = In("#include <h.h>\n" + Storing("V"), {"-Ifirst", "-Isecond"});
  ASSERT_TRUE(Build(client_, spec).succeeded());
  for (const uint64_t size : {uint64_t{9} << 20, (uint64_t{1} << 30) + 1}) {
    Sparse("first/h.h", size);
    EXPECT_THAT(client_.Build(spec), FailsWith(Code::kOutOfRange, "first/h.h has"));
  }
  fs::remove(root_ / "first/h.h");
  ASSERT_EQ(mkfifo((root_ / "first/h.h").c_str(), 0600), 0);
  EXPECT_THAT(client_.Build(spec), FailsWith(Code::kInvalidArgument, "h.h: it is not a regular"));
  // A regular file that not even root can read.
  fs::remove(root_ / "first/h.h");
  fs::create_symlink("/proc/self/mem", root_ / "first/h.h");
  EXPECT_THAT(client_.Build(spec), FailsWith(Code::kInvalidArgument, "h.h: Input/output error"));
}

TEST_F(Inputs, FilesThatTheCompilerNeverOpensAreNoReasonToRefuse) {
  std::string text = "#if 0\n#include \"huge.h\"\n";
  Sparse("huge.h", uint64_t{1000} << 20);
  for (int i = 0; i < 20; ++i) {
    absl::StrAppend(&text, "#include \"", Sparse(absl::StrCat(i, ".h"), (1 << 20) + i), "\"\n");
  }
  // With these, the compile is just within --max-request-size.
  for (const char* name : {"a", "b"}) root_.Write(name, "//" + std::string(8'000'000, *name));
  text += "#endif\n#include \"a\"\n#include \"b\"\n" + Storing("1");
  const BuildSpec spec = For(File(root_.Write("k.cu", text)));
  EXPECT_THAT(Build(client_, spec), HasCode(Directly(Text(Storing("1"))).cubin));
  EXPECT_EQ(Build(client_, spec).origin(), v1::ORIGIN_CACHE);
}

TEST_F(Inputs, WhatALargeHeaderIncludesIsReachedToo) {
  root_.Write("z.h", "#define V 3\n");
  root_.Write("large.h", "#include \"z.h\"\n//" + std::string(5 << 20, 'x'));
  root_.Write("a.h", "#include \"large.h\"\n");
  const BuildSpec spec = For(File(root_.Write("k.cu", "#include \"a.h\"\n" + Storing("V"))));
  EXPECT_THAT(Build(client_, spec), HasCode(Directly(Text(Storing("3"))).cubin));
  EXPECT_EQ(Build(client_, spec).origin(), v1::ORIGIN_CACHE);
}

TEST_F(Inputs, WhatIsPastALimitIsRefusedBeforeItIsRead) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer does not start under a cap on memory";
#endif
  Sparse("big.cu", uint64_t{1000} << 20);
  root_.Write("k.cu", "#include \"big.cu\"\n");
  Words many = {"link"};
  for (int i = 0; i < 125; ++i) many.push_back(Sparse(absl::StrCat(i, ".cubin"), 8 << 20));
  for (auto [words, flag] : {std::pair(Words{"compile", "big.cu"}, "--max-file-size"),
                             {{"compile", "k.cu"}, "--max-file-size"},
                             {{"compile", "/dev/zero"}, "--max-file-size"},
                             {many, "--max-request-size"}}) {
    words.insert(words.end(), {"--arch", "sm_90"});
    Command command = daemon_.Client(words, root_.path());
    command.words.insert(command.words.begin(), {"prlimit", absl::StrCat("--data=", 512 << 20)});
    const Finished refusal = Execute(command);
    EXPECT_EQ(refusal.code, 2) << refusal;
    EXPECT_THAT(refusal.err, HasSubstr(flag));
  }
}

TEST_F(Inputs, ARaisedLimitIsNoticedByAClientThatKnewTheOld) {
  root_.Write("h.h", "//" + std::string(9 << 20, 'x'));
  const BuildSpec spec = For(File(root_.Write("k.cu", "#include \"h.h\"\n" + Storing("1"))));
  EXPECT_THAT(client_.Build(spec), FailsWith(Code::kOutOfRange, "--max-file-size"));
  daemon_.Stop();
  const TestDaemon roomier({"--cache-dir", daemon_.cache_folder()});
  EXPECT_TRUE(Build(client_, spec).succeeded());
}

TEST_F(Inputs, OptionsAreReadAsNvrtcReadsThem) {
  int number = 0;
  for (const std::string folder : {"a", " a", "\ta", "a ", "=a", "last", "."}) {
    root_.Write(folder + "/v.h", absl::StrCat("#define V ", ++number, "\n"));
  }
  Settings trusting = daemon_.settings();
  trusting.allow_paths = {root_.path()};
  Connection client(trusting);
  const std::string text = "#ifndef V\n#include <v.h>\n#endif\n" + Storing("V");
  for (Words options : std::vector<Words>{{"--include-path= a"},
                                          {"-I= a"},
                                          {"-I  a"},
                                          {"-I\ta"},
                                          {"-I =a"},
                                          {" -Ia "},
                                          {"-I", " a"},
                                          {"-I="},
                                          {"-include= a/v.h"},
                                          {"-include", " a/v.h"},
                                          {"-DV=9", "-U= V"},
                                          {"-DV=9", "-U V"}}) {
    options.emplace_back("-Ilast");
    SCOPED_TRACE(::testing::PrintToString(options));
    const v1::Result result = Build(client, In(text, options));
    options.emplace_back("-arch=sm_90");
    const DirectResult direct =
        CompileDirectly({.name = "k.cu", .text = text, .options = options, .folder = root_.path()});
    EXPECT_EQ(result.log(), direct.log);
    EXPECT_TRUE(result.output().data() == direct.cubin);
  }
  EXPECT_THAT(client.Build(In(text, {"-Xptxas"})),
              FailsWith(Code::kInvalidArgument, "lacks its argument"));
}

TEST_F(Inputs, APathThroughProcSelfIsNeverReadForAnotherProcess) {
  root_.Write("h.h", "#define V 1\n");
  fs::create_directory_symlink("/proc/self/root" + root_.path(), root_ / "folder");
  fs::create_symlink("/dev/fd/999", root_ / "dangling.h");
  fs::create_symlink("folder/h.h", root_ / "indirect.h");
  fs::create_symlink("h.h", root_ / "self");
  const auto including = [&](const std::string& name) {
    BuildSpec spec = In("#include \"" + name + "\"\n" + Storing("V"));
    spec.is_proxy = true;
    return client_.Build(spec);
  };
  for (const std::string& name :
       Words{"/proc/self/root" + root_ / "h.h", "//proc/./thread-self/cwd/h.h", "/dev/fd/999",
             "folder/h.h", "dangling.h", "indirect.h"}) {
    EXPECT_THAT(including(name), FailsWith(Code::kUnimplemented, "private to the process")) << name;
  }
  EXPECT_TRUE(including("self").value().at(0).succeeded());
}

TEST_F(Inputs, ARelativeNameInTheCodeIsAsItWasTyped) {
  root_.Write("src/check.h", "#define CHECK(x) assert(x)\n");
  root_.Write("inc/f.h", "__device__ void f(int* x) { assert(*x); }\n");
  for (const char* body : {"assert(*x)", "CHECK(*x)", "f(x)"}) {
    const std::string text = absl::StrCat(
        "#include \"check.h\"\n#include <f.h>\nextern \"C\" __global__ void k(int* x) { ", body,
        "; }");
    const DirectResult direct = CompileDirectly({.name = "./src/k.cu",
                                                 .text = text,
                                                 .options = {"-Iinc", "-arch=sm_90"},
                                                 .folder = root_.path()});
    BuildSpec spec = For(Text(text, {"-Iinc"}, "./src/k.cu"));
    spec.working_directory = root_.path();
    EXPECT_THAT(Build(client_, spec), HasCode(direct.cubin)) << body;
    spec.format = v1::FORMAT_PTX;
    const v1::Result hit = Build(client_, spec);
    EXPECT_THAT(hit, HasCode(direct.ptx)) << body;
    EXPECT_EQ(hit.origin(), v1::ORIGIN_CACHE);
  }
  // A source that does not show its name is one entry, however that is spelt.
  for (const std::string name : {"a/k.cu", "./b/k.cu"}) {
    EXPECT_EQ(Build(client_, For(Text(kSaxpy, {}, name))).origin(),
              name == "a/k.cu" ? v1::ORIGIN_COMPILED : v1::ORIGIN_CACHE);
  }
}

TEST_F(Inputs, WritersWithOneProcessIdEachWriteTheirOwnOutput) {
  const Words container = {"unshare", "--user", "--map-root-user", "--pid", "--fork"};
  const auto in_container = [&](Command command) {
    command.words.insert(command.words.begin(), container.begin(), container.end());
    return command;
  };
  if (Execute(in_container({{"true"}})).code != 0) GTEST_SKIP() << "cannot make namespaces";
  root_.Write("k.cu", Storing("1"));
  // What the other writer, also process 1, has under way.
  const std::string others = root_.Write(".cubind-1.tmp", "another kernel");
  const Finished compile =
      Execute(in_container(daemon_.Client({"compile", "k.cu", "--arch", "90"}, root_.path())));
  ASSERT_EQ(compile.code, 0) << compile;
  EXPECT_TRUE(Contents(root_ / "k.cubin") == Directly(Text(Storing("1"))).cubin);
  EXPECT_EQ(ReadFile(others).value_or("gone"), "another kernel");
}

}  // namespace
}  // namespace cubind::test
