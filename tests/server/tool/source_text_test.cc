#include "server/tool/source_text.h"

#include <gtest/gtest.h>
#include "base/text.h"

namespace cubind {
namespace {

TEST(SourceText, OnlyCommentsGo) {
  EXPECT_EQ(WithoutComments("a /* b\n */ c // d \\\r\n e\nf"), "a   c  \nf");
  EXPECT_EQ(WithoutComments(R"("//\"/*" '"' 1'000 a/b // c)"), R"("//\"/*" '"' 1'000 a/b  )");
  EXPECT_EQ(WithoutComments("R\"x(\" // )\"\n/* )x\" a"), "R\"x(\" // )\"\n/* )x\" a");
  EXPECT_EQ(WithoutComments("#error don't\na /* open"), "#error don't\na  ");
}

TEST(SourceText, AWordIsNoPartOfALongerOne) {
  EXPECT_EQ(FindWord("static_assert asserts assert", "assert"), 22U);
  EXPECT_EQ(FindWord("zinc/a inc/a", "inc/"), 7U);
  EXPECT_EQ(FindWord("", "a"), absl::string_view::npos);
}

TEST(SourceText, ItFindsTheCallAroundAPlace) {
  EXPECT_EQ(FunctionAround("f (g(1), x)", 9), "f");
  EXPECT_EQ(FunctionAround("f(1); x", 6), "");
}

TEST(SourceText, AnIncludeIsComputedUnlessItsNameIsWrittenOut) {
  EXPECT_FALSE(HasComputedInclude("# include <a>\n#if __has_include (\"b\")\n// include it"));
  EXPECT_TRUE(HasComputedInclude("#  include_next NAME\n"));
  EXPECT_TRUE(HasComputedInclude("#define HAS(x) __has_include(x)\n"));
}

}  // namespace
}  // namespace cubind
