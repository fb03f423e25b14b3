// The shim as a guest in other people's processes: their hooks, their filters and their C library.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <regex>
#include <string>

#include "absl/strings/str_split.h"
#include "base/os/cache_folder.h"
#include "tests/client/guest/shim/fixture.h"

namespace cubind::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Guest : public DropIn {
 protected:
  // Builds a C program or library in the test's folder.
  std::string Built(const std::string& name, const std::string& source,
                    const Words& flags = {}) const {
    const Words compile = {"cc", "-D_GNU_SOURCE", "-xc", "-", "-xnone", "-o", folder_ / name};
    const Finished built = Execute({Join(compile, flags), {}, folder_.path(), source});
    EXPECT_EQ(built.code, 0) << built;
    return folder_ / name;
  }

  std::string BuiltLibrary(const std::string& name, const std::string& source,
                           const Words& flags = {}) const {
    return Built(name, source, Join({"-shared", "-fPIC"}, flags));
  }
};

// As a layer that shares a GPU: it hands out an allocator of its own.
constexpr char kLimitingHook[] = R"(
    #include <dlfcn.h>
    #include <string.h>
    static int limited(void) { return 42; }
    void* dlsym(void* handle, const char* name) {
      static void* (*next)(void*, const char*);
      if (!next) next = dlvsym(SCOPE, "dlsym", "GLIBC_2.2.5");
      return strcmp(name, "cuMemAlloc_v2") ? next(handle, name) : (void*)limited;
    })";

// Compiles a kernel with the NVRTC that it is given, and calls the allocator.
constexpr char kHookedProgram[] = R"(
    #include <dlfcn.h>
    #include <stdio.h>
    #define CALL(library, name, ...) ((int (*)())dlsym(library, #name))(__VA_ARGS__)
    int main(int count, char** words) {
      void* nvrtc = dlopen(words[1], RTLD_NOW);
      const char* option = "-arch=sm_80";
      void* program;
      size_t size = 0;
      CALL(nvrtc, nvrtcCreateProgram, &program, "__global__ void k() {}", "k.cu", 0, NULL, NULL);
      CALL(nvrtc, nvrtcCompileProgram, program, 1, &option);
      CALL(nvrtc, nvrtcGetCUBINSize, program, &size);
      printf("%zu bytes", size);
      return dlsym(nvrtc, "cuMemAlloc_v2") && CALL(nvrtc, cuMemAlloc_v2) == 42 ? 0 : 1;
    })";

TEST_F(Guest, AnotherDlsymHookAndTheShimBothWorkInEitherOrder) {
  const std::string nvrtc = LayoutOf(Toolkit()).nvrtc;
  const std::string unhooked = Built("unhooked", kHookedProgram);
  for (const Words& flags : {Words{"-O2", "-DSCOPE=RTLD_NEXT"},
                             Words{"-O0", "-DSCOPE=RTLD_NEXT", "-Wl,--hash-style=sysv"},
                             Words{"-O2", "-DSCOPE=RTLD_DEFAULT"},
                             Words{"-O2", "-DSCOPE=dlopen(\"libc.so.6\", RTLD_NOW)"}}) {
    SCOPED_TRACE(Quoted(flags));
    const std::string hook = BuiltLibrary("hook.so", kLimitingHook, flags);
    const auto preloading = [&](const std::string& list) {
      return Words{"sh", "-c", "LD_PRELOAD=" + list + " exec " + Quoted({unhooked, nvrtc})};
    };
    for (const Words& program :
         {Words{Built("linked", kHookedProgram, {"-Wl,--no-as-needed", hook}), nvrtc},
          preloading(hook + ":$LD_PRELOAD"), preloading("$LD_PRELOAD:" + hook)}) {
      EXPECT_THAT(ExpectSame(program), ContainsRegex("1 (hit|compile),.* 0 passed"));
    }
  }
}

TEST_F(Guest, AHookThatCallsNvrtcBehindTheShimsBackFindsTheProgramCompiled) {
  const std::string nvrtc = LayoutOf(Toolkit()).nvrtc;
  // It finds dlsym by a way that the shim does not see, and wraps one getter.
  const std::string hook = BuiltLibrary("hook.so", R"(
      #include <dlfcn.h>
      #include <string.h>
      static int (*real)(void*, size_t*);
      static int get_size(void* program, size_t* size) { return real(program, size); }
      static int limited(void) { return 42; }
      void* dlsym(void* handle, const char* name) {
        void* (*find)(void*, const char*, const char*) = dlvsym(RTLD_NEXT, "dlvsym", "GLIBC_2.2.5");
        void* (*next)(void*, const char*) = find(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
        if (!strcmp(name, "cuMemAlloc_v2")) return limited;
        if (strcmp(name, "nvrtcGetCUBINSize")) return next(handle, name);
        real = next(handle, name);
        return get_size;
      })");
  EXPECT_THAT(ExpectSame({Built("linked", kHookedProgram, {"-Wl,--no-as-needed", hook}), nvrtc}),
              HasSubstr("unusual call"));
}

TEST_F(Guest, AProcessThatNeverCompilesMakesNoSystemCallOfTheShims) {
  const std::string driver = BuiltLibrary("driver.so", "int cuInit(void) { return 0; }");
  // Once it has its libraries, any call but these kills it.
  const std::string program = Built("strict", R"(
      #include <dlfcn.h>
      #include <linux/filter.h>
      #include <linux/seccomp.h>
      #include <stdio.h>
      #include <stdlib.h>
      #include <sys/prctl.h>
      #include <sys/syscall.h>
      #include <sys/wait.h>
      #include <unistd.h>
      #define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
      int main(int count, char** words) {
        void* driver = dlopen(words[1], RTLD_NOW);
        void* nvrtc = dlopen(words[2], RTLD_NOW);
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(clone), ALLOW(set_robust_list),
            ALLOW(rt_sigprocmask), ALLOW(wait4), ALLOW(write), ALLOW(brk), ALLOW(exit_group),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
        struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter)) return 9;
        if (!dlsym(driver, "cuInit") || !dlsym(nvrtc, "nvrtcCompileProgram")) return 8;
        int status = -1;
        if (fork() == 0) _exit(0);
        wait(&status);
        return status == 0 && write(1, "alive", 5) == 5 ? 0 : 7;
      })");
  const Words words = {program, driver, LayoutOf(Toolkit()).nvrtc};
  EXPECT_EQ(ExpectSame(words, Run(words, {})), "");
  const Words in_shell = {"sh", "-c", Quoted(words) + "; exit $?"};
  EXPECT_THAT(ExpectSame(in_shell), StartsWith("cubind: caught nothing"));
}

TEST_F(Guest, TheSummaryWaitsForAFirstProcessThatMayOpenNothing) {
  const std::string program = Built("closed", R"(
      #include <linux/filter.h>
      #include <linux/seccomp.h>
      #include <sys/prctl.h>
      #include <sys/syscall.h>
      #include <unistd.h>
      #define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
      int main(void) {
        struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(write),
            ALLOW(getpid), ALLOW(exit_group), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
        struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter)) return 9;
        _exit(write(1, "alive", 5) != 5);
      })");
  EXPECT_THAT(ExpectSame({program}), StartsWith("cubind: caught nothing"));
}

TEST_F(Guest, EachWayToStartAProgramKeepsTheShimBehindAPreloadOfItsOwn) {
  const std::string program = Built("starter", R"(
      #include <fcntl.h>
      #include <spawn.h>
      #include <stdio.h>
      #include <stdlib.h>
      #include <sys/wait.h>
      #include <unistd.h>
      #define IN_CHILD(call) if (vfork() == 0) { call; _exit(1); } wait(NULL)
      int main(void) {
        char* path = "/usr/bin/printenv";
        char* words[] = {"printenv", "LD_PRELOAD", NULL};
        setenv("LD_PRELOAD", "libm.so.6", 1);
        IN_CHILD(execv(path, words));
        IN_CHILD(execvp(words[0], words));
        IN_CHILD(execve(path, words, environ));
        IN_CHILD(execvpe(words[0], words, environ));
        IN_CHILD(execl(path, words[0], words[1], NULL));
        IN_CHILD(execlp(words[0], words[0], words[1], NULL));
        IN_CHILD(execle(path, words[0], words[1], NULL, environ));
        IN_CHILD(fexecve(open(path, O_RDONLY), words, environ));
        if (posix_spawn(NULL, path, NULL, NULL, words, environ) == 0) wait(NULL);
        if (posix_spawnp(NULL, words[0], NULL, NULL, words, environ) == 0) wait(NULL);
        if (system("printenv LD_PRELOAD") || pclose(popen("printenv LD_PRELOAD", "w"))) return 1;
        // The first version of posix_spawn would give this script to the shell.
        if (posix_spawn(NULL, "./script", NULL, NULL, words, environ) == 0) return 2;
        puts(getenv("LD_PRELOAD"));
      })");
  std::filesystem::permissions(folder_.Write("script", "true\n"),
                               std::filesystem::perms::owner_all);
  const Finished finished = Execute(Run({program}, {}));
  EXPECT_EQ(finished.code, 0) << finished;
  Words lines(12, "libm.so.6:" + std::filesystem::canonical(CUBIND_SHIM).string());
  EXPECT_EQ(finished.out, absl::StrJoin(lines, "\n") + "\nlibm.so.6\n");
}

TEST_F(Guest, TheShimStaysOutOfAProgramThatLeavesTheRunOrHasItsStandIn) {
  const auto preload = [&](const Words& settings) {
    return Execute(Run(Join(Join({"env"}, settings), {"printenv", "LD_PRELOAD"}), {})).out;
  };
  EXPECT_THAT(preload({"-u", "LD_PRELOAD"}), HasSubstr("libcubind-dropin.so"));
  EXPECT_EQ(preload({"-u", "CUBIND_RUN_SOCKET", "LD_PRELOAD=libm.so.6"}), "libm.so.6\n");
  const std::string stand_in = BuiltLibrary("libcubind-step.so", "int nothing;");
  EXPECT_EQ(preload({"LD_PRELOAD=" + stand_in}), stand_in + "\n");
}

TEST_F(Guest, AnAgentThatCanStartNoThreadLivesOnAndTheProgramCompilesByItself) {
  const std::string threadless = Built("threadless", R"(
      #include <errno.h>
      #include <linux/filter.h>
      #include <linux/seccomp.h>
      #include <sched.h>
      #include <sys/prctl.h>
      #include <sys/syscall.h>
      #include <unistd.h>
      int main(int count, char** words) {
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 435 /* clone3 */, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16),
            BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAGAIN),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter)) return 9;
        return execv(words[1], words + 1);
      })");
  Command served = Run(Scenario("one"));
  served.words = Join({threadless}, served.words);
  EXPECT_THAT(ExpectSame(Scenario("one"), served),
              HasSubstr("1 passed through (cannot start a thread: 1)"));
}

TEST_F(Guest, NoSignalIsLeftPending) {
  const Words blocking = {"env", "--block-signal=CHLD"};
  const Words program = {"grep", "Pnd", "/proc/self/status"};
  Command served = Run(program);
  served.words = Join(blocking, served.words);
  ExpectSame(Join(blocking, program), served);
}

TEST_F(Guest, ASubreaperThatWaitsForAllItsChildrenDoesNotWaitForTheAgent) {
  const std::string subreaper = Built("subreaper", R"(
      #include <sys/prctl.h>
      #include <unistd.h>
      int main(int count, char** words) {
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        return execv(words[1], words + 1);
      })");
  Command served = Run(Scenario("fork"));
  served.words = Join({subreaper}, served.words);
  EXPECT_THAT(ExpectSame(Scenario("fork"), served), HasSubstr("3 hits, 1 compile"));
}

TEST_F(Guest, AProgramThatCompilesAndThenGivesUpItsFilesGoesOnCompiling) {
  ExpectSame(Scenario("without-files"));
  EXPECT_EQ(daemon_.stats().compiles(), 1);
}

TEST_F(Guest, ACallOfASymbolThatTheLibraryLacksNamesIt) {
  const std::string versions = folder_.Write("versions", "libnvJitLink.so.13 { global: *; };");
  const auto install = [&](const std::string& function) {
    return BuiltLibrary("libnvJitLink.so.13", "int " + function + "(void) { return 0; }",
                        {"-Wl,--version-script=" + versions, "-Wl,-soname,libnvJitLink.so.13"});
  };
  const std::string program = Built(
      "newer", "int __nvJitLinkCreate_13_7(); int main() { return __nvJitLinkCreate_13_7(); }",
      {install("__nvJitLinkCreate_13_7"), "-Wl,--disable-new-dtags,-rpath," + folder_.path()});
  install("__nvJitLinkCreate_13_0");
  for (const Finished& finished : {Execute({{program}}), Execute(Run({program}, {}))}) {
    EXPECT_NE(finished.code, 0);
    EXPECT_THAT(finished.err, HasSubstr("newer: undefined symbol: __nvJitLinkCreate_13_7, "
                                        "version libnvJitLink.so.13"));
  }
}

TEST_F(Guest, TheDaemonStartsOnceAProcessOfTheProgramLoadsTheDriver) {
  const std::string driver = BuiltLibrary("libcuda.so.1", "int cuInit(void) { return 0; }");
  const Process run(Run({"sh", "-c", "LD_PRELOAD=" + driver + " sleep 60; :"}, {}));
  EXPECT_TRUE(
      Eventually([&] { return std::filesystem::exists(PrivateSocketOf(daemon_.cache_folder())); }));
  kill(-run.id(), SIGKILL);
}

TEST_F(Guest, AnOrphanThatHasOverwrittenItsEnvironmentIsStillServed) {
  const std::string orphan = Built("orphan", R"(
      #include <string.h>
      #include <unistd.h>
      int main(int count, char** words) {
        if (fork() != 0) return 0;
        for (char** variable = environ; *variable; ++variable) {
          char* original = *variable;
          *variable = strdup(original);
          memset(original, 0, strlen(original));
        }
        sleep(2);
        return execvp(words[1], words + 1);
      })");
  StartDaemon();
  const std::string script = Quoted(Scenario("one")) + " >out; touch done";
  EXPECT_EQ(Execute(Run({orphan, "sh", "-c", script}, {})).code, 0);
  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(folder_ / "done"); }));
  EXPECT_EQ(daemon_.stats().compiles(), 1);
}

TEST(RunCommand, LoadsNoRpcLibrary) {
  const Finished listed = Execute({{"ldd", CubindProgram()}});
  EXPECT_THAT(listed.out, AllOf(HasSubstr("libc.so"), Not(ContainsRegex("grpc|protobuf|crypto"))));
}

TEST(Shim, NeedsGlibc217AloneAndExportsNoCxxRuntime) {
  const Finished listed = Execute({{"readelf", "--wide", "--dynamic", "--dyn-syms", CUBIND_SHIM}});
  EXPECT_THAT(listed.out, AllOf(HasSubstr("[libc.so.6]"), Not(HasSubstr(" _Z")),
                                Not(ContainsRegex("Shared library: \\[lib([^c]|c[^.])"))));
  const std::regex import("GLOBAL +DEFAULT +UND ");
  const std::regex is_old("@GLIBC_2\\.([0-9]|1[0-7])[. ]");
  int imports = 0;
  for (absl::string_view view : absl::StrSplit(listed.out, '\n')) {
    const std::string line(view);
    if (!std::regex_search(line, import)) continue;
    ++imports;
    EXPECT_TRUE(std::regex_search(line, is_old)) << line;
  }
  EXPECT_GT(imports, 0);
}

}  // namespace
}  // namespace cubind::test
