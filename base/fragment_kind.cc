#include "base/fragment_kind.h"

#include <elf.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace cubind {
namespace {

constexpr absl::string_view kLtoIrMagic = "\xed\x43\x4e\x7f";
constexpr absl::string_view kBitcodeMagic = "BC\xc0\xde";
constexpr absl::string_view kFatbinMagic = "\x50\xed\x55\xba";
constexpr size_t kElfMachineOffset = 18;

// PTX begins with its .version directive.
bool IsPtx(absl::string_view text) {
  while (true) {
    text = absl::StripLeadingAsciiWhitespace(text);
    const bool is_line_comment = absl::StartsWith(text, "//");
    if (!is_line_comment && !absl::StartsWith(text, "/*")) break;
    const absl::string_view closer = is_line_comment ? "\n" : "*/";
    const size_t end = text.find(closer, 2);
    if (end == absl::string_view::npos) return false;
    text.remove_prefix(end + closer.size());
  }
  return absl::StartsWith(text, ".version");
}

bool IsControl(char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); }

}  // namespace

FragmentKind KindOfFragment(absl::string_view data) {
  if (absl::StartsWith(data, kLtoIrMagic) || absl::StartsWith(data, kBitcodeMagic)) {
    return FragmentKind::kLtoIr;
  }
  if (absl::StartsWith(data, kFatbinMagic)) return FragmentKind::kFatbin;
  if (absl::StartsWith(data, "!<arch>\n")) return FragmentKind::kLibrary;
  if (absl::StartsWith(data, ELFMAG)) {
    const bool is_cuda = data.size() > kElfMachineOffset &&
                         static_cast<unsigned char>(data[kElfMachineOffset]) == EM_CUDA;
    return is_cuda ? FragmentKind::kCubin : FragmentKind::kObject;
  }
  if (IsPtx(WithoutByteOrderMark(data))) return FragmentKind::kPtx;
  // As source, UTF-16 gets the message that names it.
  if (IsUtf16(data)) return FragmentKind::kSource;
  const absl::string_view start = data.substr(0, 256);
  if (data.empty() || absl::StartsWith(data, "!<thin>\n") ||
      std::any_of(start.begin(), start.end(), IsControl)) {
    return FragmentKind::kUnknown;
  }
  return FragmentKind::kSource;
}

bool IsSourceFragment(absl::string_view name, absl::string_view data) {
  // What is left of a damaged fragment can look like source.
  for (const char* suffix : {".cubin", ".fatbin", ".ltoir", ".ptx", ".o", ".a"}) {
    if (absl::EndsWith(name, suffix)) return false;
  }
  return KindOfFragment(data) == FragmentKind::kSource;
}

}  // namespace cubind
