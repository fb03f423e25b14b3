#include "client/guest/library/standard_headers.h"

#include "base/plain/memory_folders.h"
#include "base/plain/strings.h"

namespace cubind {
namespace {

// Not <version>: libcu++ takes that for a sign of the host's library.
constexpr std::string_view kCxxHeaders =
    "algorithm array atomic bit bitset chrono complex concepts expected functional "
    "initializer_list iterator limits mdspan memory numbers numeric optional ranges ratio span "
    "string_view tuple type_traits utility variant";

// Each is <cNAME> and <NAME.h>.
struct CHeader {
  std::string_view name;
  // NAME=VALUE for each macro that some release of libcu++ leaves to a host's library.
  std::string_view macros;
};

constexpr CHeader kCHeaders[] = {
    {"assert"},
    {"float",
     "FLT_RADIX=2 FLT_MANT_DIG=24 FLT_DIG=6 FLT_MIN_EXP=(-125) FLT_MAX_EXP=128 FLT_MIN=0x1p-126F "
     "FLT_MAX=0x1.fffffep127F FLT_EPSILON=0x1p-23F DBL_MANT_DIG=53 DBL_DIG=15 DBL_MIN_EXP=(-1021) "
     "DBL_MAX_EXP=1024 DBL_MIN=0x1p-1022 DBL_MAX=0x1.fffffffffffffp1023 DBL_EPSILON=0x1p-52"},
    {"limits"},
    {"math",
     "M_E=2.718281828459045 M_LOG2E=1.4426950408889634 M_LOG10E=0.4342944819032518 "
     "M_LN2=0.6931471805599453 M_LN10=2.302585092994046 M_PI=3.141592653589793 M_PI_2=(M_PI/2) "
     "M_PI_4=(M_PI/4) M_1_PI=0.3183098861837907 M_2_PI=(2*M_1_PI) M_2_SQRTPI=1.1283791670955126 "
     "M_SQRT2=1.4142135623730951 M_SQRT1_2=(M_SQRT2/2) INFINITY=__builtin_huge_valf() "
     "HUGE_VALF=INFINITY HUGE_VAL=((double)INFINITY) NAN=__builtin_nanf(\"\")"},
    {"stddef"},
    {"stdint",
     "INT8_MIN=(-128) INT8_MAX=127 UINT8_MAX=255 INT16_MIN=(-32768) INT16_MAX=32767 "
     "UINT16_MAX=65535 INT32_MIN=(-INT32_MAX-1) INT32_MAX=2147483647 UINT32_MAX=4294967295U "
     "INT64_MIN=(-INT64_MAX-1) INT64_MAX=9223372036854775807LL UINT64_MAX=18446744073709551615ULL "
     "SIZE_MAX=18446744073709551615UL"},
    {"stdlib"},
    {"string"},
};

// libcu++ has no such header, and NVRTC has the function built in.
constexpr std::string_view kStdio = "#pragma once\nnamespace std { using ::printf; }\n";

// NVRTC has each built in, also with the suffix f. libcu++ has only some, depending on its release.
constexpr std::string_view kMathFunctions =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 "
    "fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 "
    "log1p log2 logb lrint lround modf nearbyint nextafter pow remainder remquo rint round scalbln "
    "scalbn sin sinh sqrt tan tanh tgamma trunc";

// As variadic templates, these lose to any of libcu++'s that fits as well.
std::string MathFunctions() {
  std::string text = R"(#include <cuda/std/type_traits>
namespace cubind_math {
template <class T>
using Real = typename cuda::std::conditional<cuda::std::is_integral<T>::value, double, T>::type;
)";
  for (const std::string_view function : Pieces(kMathFunctions, " ")) {
    const bool takes_integer = function == "ldexp" || function.starts_with("scalb");
    for (const std::string& name : {Concat(function), Concat(function, "f")}) {
      const std::string call = Concat("::", name, takes_integer ? "(a...)" : "(Real<A>(a)...)");
      text += Concat("template <class... A> __device__ auto ", name, "(A... a) -> decltype(", call,
                     ") { return ", call, "; }\n");
    }
  }
  return text + "}\nnamespace std { using namespace ::cubind_math; }\n";
}

// For a libcu++ that lacks the header.
std::string StandIn(std::string_view name) {
  if (name == "algorithm") return "#include <cuda/std/__algorithm_>\n";
  if (name == "cstring") return "namespace std { using ::memcpy; using ::memset; }\n";
  return Concat("#error \"<", name, "> needs <cuda/std/", name,
                ">, which this CUDA toolkit lacks\"\n");
}

std::string Forwarding(std::string_view name, std::string_view macros) {
  const std::string header = Concat("<cuda/std/", name, ">");
  std::string text =
      Concat("#pragma once\n#if __has_include(", header, ")\n#include ", header, "\n#else\n",
             StandIn(name), "#endif\n",
             // Hosts' headers all bring std::size_t, and code relies on that.
             "#include <cuda/std/cstddef>\n", "namespace std { using namespace ::cuda::std; }\n");
  for (const std::string_view macro : Pieces(macros, " ")) {
    const std::vector<std::string_view> sides = Pieces(macro, "=");
    text += Concat("#ifndef ", sides[0], "\n#define ", Join(sides, " "), "\n#endif\n");
  }
  return text;
}

std::string MakeArchive() {
  std::string archive;
  const auto add_c_header = [&](std::string_view name, std::string_view text) {
    MemoryFolders::AddToArchive(archive, Concat("c", name), text);
    MemoryFolders::AddToArchive(archive, Concat(name, ".h"), Concat("#include \"c", name, "\"\n"));
  };
  for (const std::string_view name : Pieces(kCxxHeaders, " ")) {
    MemoryFolders::AddToArchive(archive, name, Forwarding(name, ""));
  }
  for (const CHeader& header : kCHeaders) {
    add_c_header(header.name, Forwarding(Concat("c", header.name), header.macros) +
                                  (header.name == "math" ? MathFunctions() : ""));
  }
  add_c_header("stdio", kStdio);
  return archive;
}

}  // namespace

const Content& StandardHeadersArchive() {
  static const auto& archive = *new Content(MakeArchive());
  return archive;
}

}  // namespace cubind
