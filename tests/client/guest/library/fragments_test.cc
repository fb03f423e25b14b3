// The names that cubind_add_fragments generates, here from variants.json.

#include "test_fragments.h"
#include "tests/client/guest/library/fixture.h"

namespace cubind {
namespace {

using sample::Variant;
using sample::VariantOp;
using testing::HasSubstr;

using FragmentsTest = LibraryTest;

TEST_P(EitherWayTest, EachVariantHasItsOwnValuesAndNameUnderOneEntryPoint) {
  const Client client;
  const auto check = [&](const EmbeddedFragment& variant, const char* name, const char* value) {
    EXPECT_STREQ(variant.name, name);
    const Link link({variant});
    const std::string ptx = client.Compile(link, "sm_90", Format::kPtx).data();
    EXPECT_THAT(ptx, HasSubstr(".entry describe("));
    EXPECT_THAT(ptx, HasSubstr(value));
    EXPECT_THAT(client.Compile(link, "sm_80").data(), HasSubstr(name));
  };
  check(Variant<float, 16, VariantOp::Max>(), "sample::Variant<float, 16, Max>", "204016");
  check(Variant<int8_t, 32, VariantOp::Add>(), "sample::Variant<std::int8_t, 32, Add>", "101032");
}

TEST(FragmentNamesTest, RunTimeValuesChooseTheSameVariants) {
  const EmbeddedFragment* expected = &Variant<float, 16, VariantOp::Add>();
  EXPECT_EQ(&Variant<float>(16, VariantOp::Add), expected);
  EXPECT_EQ(&sample::VariantVariants().Select({"float", "16", "Add"}), expected);
  EXPECT_EQ(sample::VariantVariants().size(), 4);
}

TEST(FragmentNamesTest, AnExcludedCombinationListsWhatExists) {
  const std::string message = R"(sample::Variant<float, 32, Max> was not built. These were:
  sample::Variant<float, 16, Add>
  sample::Variant<std::int8_t, 16, Add>
  sample::Variant<std::int8_t, 32, Add>
  sample::Variant<float, 16, Max>)";
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, message, [] { Variant<float>(32, VariantOp::Max); }));
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, message, [] {
    sample::VariantVariants().Select({"float", "32", "Max"});
  }));
}

TEST_F(FragmentsTest, AWarmLinkSendsDigestsAlone) {
  const EmbeddedFragment& variant = Variant<float, 16, VariantOp::Add>();
  const auto link_with = [&](const std::string& text) {
    return Client().Compile(Link({variant, Source("more.cu", text)}), "sm_90").origin();
  };
  EXPECT_EQ(link_with("__global__ void a() {}"), Origin::kCompiled);
  const auto cold = Counter("uploaded_bytes");
  EXPECT_GE(cold, variant.size);

  EXPECT_EQ(link_with("__global__ void a() {}"), Origin::kCache);
  EXPECT_EQ(Counter("uploaded_bytes"), cold);
  EXPECT_EQ(link_with("__global__ void b() {}"), Origin::kCompiled);
  EXPECT_LT(Counter("uploaded_bytes") - cold, variant.size);
}

TEST_F(FragmentsTest, BytesThatAreNotTheDigestsAreRefused) {
  EmbeddedFragment damaged = Variant<float, 16, VariantOp::Add>();
  damaged.digest[0] ^= 1;
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, "digest",
                     [&] { Client().Compile(Link({damaged}), "sm_90"); }));
}

}  // namespace
}  // namespace cubind
