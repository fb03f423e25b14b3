// Saved binaries, and the names of templates' instances.

#include <cstdint>
#include <limits>

#include "tests/client/guest/library/fixture.h"

namespace shapes {
enum class Mode : char { kFast = 2 };
template <typename T, int kSize>
struct Vector {};
}  // namespace shapes

namespace cubind {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

using BinaryTest = LibraryTest;

Source Templated() {
  return Source("k.cu", "template <int N> __global__ void k(int* out) { int unused; *out = N; }")
      .NameExpression("k<7007>");
}

TEST_F(BinaryTest, ASavedBinaryIsWhatItWas) {
  const Binary built = Client().Compile(Templated(), "sm_80", Format::kLtoIr);
  const Binary saved = Binary::Deserialize(built.Serialize());
  EXPECT_EQ(saved.data(), built.data());
  EXPECT_EQ(saved.target(), "sm_80");
  EXPECT_EQ(saved.format(), Format::kLtoIr);
  EXPECT_THAT(saved.log(), HasSubstr("unused"));
  EXPECT_EQ(saved.key(), built.key());
  EXPECT_EQ(saved.lowered_names().at("k<7007>"), "_Z1kILi7007EEvPi");
  EXPECT_STREQ(ToString(saved.origin()), "saved");
}

TEST_P(EitherWayTest, ABinaryInALinkKeepsItsNames) {
  const Client client;
  const Binary part = client.Compile(Templated(), "sm_80", Format::kLtoIr);
  const Source other = Source("j.cu", "__global__ void j() {}").NameExpression("j");
  const Binary linked = client.Compile(Link({part, other}), "sm_90", Format::kPtx);
  EXPECT_EQ(linked.lowered_names().size(), 2);
  EXPECT_THAT(linked.data(), HasSubstr(".entry " + linked.lowered_names().at("k<7007>")));
}

// The form must never change.
const std::string kSaved =
    "cubind binary 1\n"
    "\5\0\0\0\0\0\0\0sm_90\2\0\0\0\4\0\0\0\0\0\0\0code\3\0\0\0\0\0\0\0log\3\0\0\0\0\0\0\0key"
    "\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0k\5\0\0\0\0\0\0\0_Z1kv"
    "\x78\xd3\x35\x3f\x45\x0e\xd8\xa3"s;

TEST(SavedBinaryTest, TheFirstFormIsRead) {
  const Binary saved = Binary::Deserialize(kSaved);
  EXPECT_EQ(saved.data(), "code");
  EXPECT_EQ(saved.format(), Format::kPtx);
  EXPECT_EQ(saved.lowered_names().at("k"), "_Z1kv");
  EXPECT_EQ(saved.Serialize(), kSaved);
}

TEST(SavedBinaryTest, AnyDamageIsRefused) {
  const auto is_refused = [](const std::string& bytes) {
    return Throws(ErrorCode::kInvalidArgument, "", [&] { Binary::Deserialize(bytes); });
  };
  for (size_t i = 0; i < kSaved.size(); ++i) {
    std::string flipped = kSaved;
    flipped[i] ^= 0x40;
    EXPECT_TRUE(is_refused(flipped)) << i;
    EXPECT_TRUE(is_refused(kSaved.substr(0, i))) << i;
  }
  EXPECT_TRUE(is_refused(kSaved + "\n"));
}

TEST_F(BinaryTest, TypesAndValuesNameTheInstanceThatTheHostCompilerWould) {
  EXPECT_EQ(Instantiate<float>("reduce", 256, true), "reduce<float, 256, true>");
  EXPECT_EQ(Instantiate("pick", -1, TypeName<int>()), "pick<-1, int>");
  EXPECT_EQ(Instantiate("none"), "none<>");

  const std::string name = Instantiate<const unsigned long*, shapes::Vector<int8_t, 3>>(
      "k", shapes::Mode::kFast, 3U, 'a', std::numeric_limits<int>::min(),
      std::numeric_limits<int64_t>::min(), std::numeric_limits<uint64_t>::max());
  const Source source = Source("k.cu", R"(
      namespace shapes {
      enum class Mode : char { kFast = 2 };
      template <typename T, int kSize> struct Vector {};
      }
      template <typename A, typename B, auto... kValues> __global__ void k() {})")
                            .Option("-std=c++17")
                            .NameExpression(name);
  EXPECT_EQ(Client().Compile(source, "sm_90").lowered_names().at(name),
            "_Z1kIPKmN6shapes6VectorIaLi3EEEJLNS2_4ModeE2ELj3ELc97ELin214"
            "7483648ELln9223372036854775808ELm18446744073709551615EEEvv");
}

}  // namespace
}  // namespace cubind
