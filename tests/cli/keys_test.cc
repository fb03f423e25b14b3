#include <filesystem>
#include <set>

#include "absl/strings/str_replace.h"
#include "tests/cli/project.h"

namespace cubind::test {
namespace {

// `daemon_` is the job that builds images, and `pod_` one of the fleet.
class Keys : public Project {
 protected:
  Keys() {
    MakeKey("ci");
    MakeKey("other");
  }

  // Writes NAME.key and NAME.pub.
  void MakeKey(const std::string& name, const std::string& options = "-algorithm ed25519") const {
    const std::string script = "openssl genpkey " + options +
                               " -out $0.key && openssl pkey -in $0.key -pubout -out $0.pub";
    const Finished made = Execute({{"sh", "-c", script, name}, {}, root_.path()});
    ASSERT_EQ(made.code, 0) << made;
  }

  static Variables With(Variables some, const Variables& more) {
    some.insert(more.begin(), more.end());
    return some;
  }

  // Where a host that has nothing of its own gets the kernel from.
  std::string OriginOnNewPod(const Variables& variables, const Words& words = kPlain) const {
    Succeed(pod_, {"clear"});
    return OriginOf(pod_, words, variables);
  }

  // The shared folder's files that hold entries, or with "" all of them.
  std::set<std::string> SharedFiles(const std::string& letter = "e") const {
    std::set<std::string> files;
    for (const auto& file : std::filesystem::recursive_directory_iterator(root_ / "shared")) {
      const std::string name = file.path().filename();
      if (name.size() > 64 && name.starts_with(letter)) files.insert(file.path());
    }
    return files;
  }

  const Variables signing_ = {{"CUBIND_SIGNING_KEY", "ci.key"}};
  const Variables signing_as_other_ = {{"CUBIND_SIGNING_KEY", "other.key"}};
  const Variables trusting_ = {{"CUBIND_TRUSTED_KEYS", "ci.pub"}};
  const Variables pack_ = {{"CUBIND_PACKS", "a.pack"}};
  const Variables shared_ = {{"CUBIND_SHARED_CACHE", root_ / "shared"}};
  const Variables secret_ = {
      {"CUBIND_SHARED_CACHE_SECRET_FILE", root_.Write("secret", "a secret of some length")}};
  const OwnDaemon pod_;
};

TEST_F(Keys, APackIsServedOnlyIfATrustedKeyHasSignedIt) {
  Ask(daemon_, kScaled);
  for (const Variables& maker : {Variables(), signing_as_other_, secret_}) {
    Succeed(daemon_, {"export", "a.pack"}, maker);
    EXPECT_EQ(OriginOnNewPod(With(pack_, trusting_), kScaled), "compiled");
    Succeed(pod_, {"clear"});
    EXPECT_THAT(Succeed(pod_, kScaled, With(pack_, trusting_)).err,
                AllOf(HasSubstr("a.pack"), HasSubstr("CUBIND_TRUSTED_KEYS")));
    const Finished import = Cubind(pod_, {"import", "a.pack"}, trusting_);
    EXPECT_EQ(import.code, 2);
    EXPECT_THAT(import.err, HasSubstr("CUBIND_TRUSTED_KEYS"));
  }
  Succeed(daemon_, {"export", "a.pack"}, signing_);
  EXPECT_TRUE(Succeed(daemon_, {"export", "-"}, signing_).out == Contents(root_ / "a.pack"));
  for (const Variables& reader : {trusting_, signing_, Variables()}) {
    EXPECT_EQ(OriginOnNewPod(With(pack_, reader), kScaled), "pack");
  }
  EXPECT_EQ(OriginOnNewPod(With(pack_, secret_), kScaled), "compiled");
  Succeed(pod_, {"import", "a.pack"}, trusting_);
  EXPECT_THAT(Cubind(pod_, {"export", "a.pack"}, trusting_).err, HasSubstr("CUBIND_SIGNING_KEY"));

  const TestDaemon server({"--packs", root_ / "a.pack", "--trusted-keys", root_ / "ci.pub"});
  const TestDaemon wary({"--packs", root_ / "a.pack", "--trusted-keys", root_ / "other.pub"});
  EXPECT_EQ(OriginOnNewPod({{"CUBIND_SERVER", server.address()}}, kScaled), "pack");
  EXPECT_EQ(OriginOnNewPod({{"CUBIND_SERVER", wary.address()}}, kScaled), "compiled");
}

TEST_F(Keys, ASharedEntryIsNotServedIfUnsignedSignedByAnotherOrMoved) {
  const Variables reader = With(shared_, trusting_);
  const auto share = [&](const Words& words, const Variables& signer) {
    Succeed(daemon_, {"clear"});
    EXPECT_EQ(OriginOf(daemon_, words, With(shared_, signer)), "compiled");
  };
  for (const Variables& writer : {Variables(), signing_as_other_, secret_}) {
    share(kPlain, writer);
    EXPECT_EQ(OriginOnNewPod(With(shared_, writer)), "shared_cache");
    EXPECT_EQ(OriginOnNewPod(reader), "compiled");
  }
  share(kPlain, signing_);
  EXPECT_EQ(OriginOnNewPod(reader), "shared_cache");

  ASSERT_EQ(SharedFiles().size(), 1U);
  const std::string first = *SharedFiles().begin();
  share(kPlainFor80, signing_);
  for (const std::string& file : SharedFiles()) {
    if (file == first) continue;
    std::filesystem::copy_file(first, file, std::filesystem::copy_options::overwrite_existing);
  }
  EXPECT_EQ(OriginOnNewPod(reader, kPlainFor80), "compiled");
  EXPECT_EQ(OriginOnNewPod(reader), "shared_cache");
}

TEST_F(Keys, AHostWithPublicKeysAloneKeepsItsResultsToItself) {
  Ask(daemon_, kPlain, With(shared_, signing_));
  const std::set<std::string> before = SharedFiles("");
  EXPECT_EQ(OriginOf(pod_, kScaled, With(shared_, trusting_)), "compiled");
  EXPECT_EQ(OriginOf(pod_, kScaled, With(shared_, trusting_)), "cache");
  EXPECT_EQ(SharedFiles(""), before);
  EXPECT_THAT(Cubind(pod_, {"doctor"}, With(shared_, trusting_)).out, HasSubstr("(read-only)"));
}

TEST_F(Keys, ACacheFolderAmongThePacksIsUnsigned) {
  Ask(daemon_, kPlain);
  Succeed(daemon_, {"stop"});
  const Variables folder = {{"CUBIND_PACKS", daemon_.cache_folder()}};
  EXPECT_EQ(OriginOnNewPod(folder), "cache");
  EXPECT_EQ(OriginOnNewPod(With(folder, trusting_)), "compiled");
}

TEST_F(Keys, AFleetCanMoveFromASecretToAKeyAndOnToAnother) {
  Ask(daemon_, kPlain);
  Succeed(daemon_, {"export", "a.pack"}, secret_);
  EXPECT_EQ(OriginOnNewPod(With(pack_, With(secret_, trusting_))), "pack");
  Succeed(pod_, {"export", "a.pack"}, With(pack_, With(secret_, signing_)));
  for (const Variables& reader : {secret_, trusting_}) {
    EXPECT_EQ(OriginOnNewPod(With(pack_, reader)), "pack");
  }

  // As Notepad saves them, and `cat` joins them.
  const auto saved = [&](const std::string& name) {
    const std::string text = absl::StrReplaceAll(Contents(root_ / name), {{"\n", "\r\n"}});
    return "\xef\xbb\xbf" + text.substr(0, text.size() - 2);
  };
  const Variables both = {
      {"CUBIND_TRUSTED_KEYS",
       root_.Write("clés de 2027", saved("other.pub") + saved("ci.pub") + "\r\n# The old one")}};
  EXPECT_EQ(OriginOnNewPod(With(pack_, both)), "pack");
  root_.Write("clés de 2027", saved("other.pub"));
  EXPECT_EQ(OriginOnNewPod(With(pack_, both)), "compiled");
  Succeed(pod_, {"clear"});
  root_.Write("other.key", saved("other.key"));
  Succeed(pod_, {"export", "a.pack"}, With(pack_, With(trusting_, signing_as_other_)));
  EXPECT_EQ(OriginOnNewPod(With(pack_, both)), "pack");
}

TEST_F(Keys, MayBeOfAnyKindThatSigns) {
  Ask(daemon_, kPlain);
  for (const char* options : {"-algorithm ed448", "-algorithm rsa", "-algorithm rsa-pss",
                              "-algorithm ec -pkeyopt ec_paramgen_curve:P-256"}) {
    MakeKey("ci", options);
    Succeed(daemon_, {"export", "a.pack"}, signing_);
    EXPECT_EQ(OriginOnNewPod(With(pack_, trusting_)), "pack") << options;
  }
}

TEST_F(Keys, AFileThatCannotBeUsedCostsOneLineAndServesNothing) {
  Ask(daemon_, kPlain);
  Succeed(daemon_, {"export", "a.pack"});
  MakeKey("exchange", "-algorithm x25519");
  MakeKey("short", "-algorithm rsa -pkeyopt rsa_keygen_bits:1024");
  Execute({{"openssl", "pkey", "-in", "ci.key", "-aes256", "-passout", "pass:word", "-out", "shut"},
           {},
           root_.path()});
  const std::string good = Contents(root_ / "ci.pub");
  root_.Write("cut", good + good.substr(0, 60));
  root_.Write("empty", "");
  const std::string private_line = Contents(root_ / "ci.key").substr(28, 60);
  for (const auto& [variable, file, cause] : std::vector<std::array<std::string, 3>>{
           {"CUBIND_TRUSTED_KEYS", "none", "No such file"},
           {"CUBIND_TRUSTED_KEYS", "empty", "no public key"},
           {"CUBIND_TRUSTED_KEYS", "cut", "cut short"},
           {"CUBIND_TRUSTED_KEYS", "ci.key", "has a private key"},
           {"CUBIND_TRUSTED_KEYS", "exchange.pub", "not for signing"},
           {"CUBIND_SIGNING_KEY", "ci.pub", "no private key"},
           {"CUBIND_SIGNING_KEY", "shut", "passphrase"},
           {"CUBIND_SIGNING_KEY", "short.key", "too short"}}) {
    const Variables wrong = With(pack_, {{variable, file}});
    Succeed(pod_, {"clear"});
    const Finished build = Succeed(pod_, {"compile", "plain.cu", "--arch=90", "--json"}, wrong);
    EXPECT_THAT(build.out, HasSubstr("\"compiled\"")) << file;
    EXPECT_THAT(build.err,
                AllOf(HasSubstr(variable), HasSubstr(cause), Not(HasSubstr(private_line))));
    EXPECT_EQ(std::ranges::count(build.err, '\n'), 1) << build.err;
    EXPECT_EQ(Cubind(pod_, {"export", "b.pack"}, wrong).code, 2) << file;
  }
}

}  // namespace
}  // namespace cubind::test
