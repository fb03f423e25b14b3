#include "base/plain/fragment_kind.h"

#include <elf.h>

#include <algorithm>

#include "base/plain/encoding.h"

namespace cubind {
namespace {

constexpr std::string_view kLtoIrMagic = "\xed\x43\x4e\x7f";
constexpr std::string_view kBitcodeMagic = "BC\xc0\xde";
constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";
constexpr size_t kElfMachineOffset = 18;

// PTX begins with its .version directive.
bool IsPtx(std::string_view text) {
  while (true) {
    text = Trimmed(text);
    const bool is_line_comment = text.starts_with("//");
    if (!is_line_comment && !text.starts_with("/*")) break;
    const std::string_view closer = is_line_comment ? "\n" : "*/";
    const size_t end = text.find(closer, 2);
    if (end == std::string_view::npos) return false;
    text.remove_prefix(end + closer.size());
  }
  return text.starts_with(".version");
}

bool IsControl(char c) { return c == '\x7f' || (c >= '\0' && c < '\t') || (c > '\r' && c < ' '); }

}  // namespace

FragmentKind KindOfFragment(AnyText data) {
  if (data.starts_with(kLtoIrMagic) || data.starts_with(kBitcodeMagic)) {
    return FragmentKind::kLtoIr;
  }
  if (data.starts_with(kFatbinMagic)) return FragmentKind::kFatbin;
  if (data.starts_with("!<arch>\n")) return FragmentKind::kLibrary;
  if (data.starts_with(ELFMAG)) {
    const bool is_cuda = data.size() > kElfMachineOffset &&
                         static_cast<unsigned char>(data[kElfMachineOffset]) == EM_CUDA;
    return is_cuda ? FragmentKind::kCubin : FragmentKind::kObject;
  }
  if (IsPtx(data.substr(ByteOrderMarkSize(data)))) return FragmentKind::kPtx;
  // As source, UTF-16 gets the message that names it.
  if (IsUtf16(data)) return FragmentKind::kSource;
  const std::string_view start = data.substr(0, 256);
  if (data.empty() || data.starts_with("!<thin>\n") ||
      std::any_of(start.begin(), start.end(), IsControl)) {
    return FragmentKind::kUnknown;
  }
  return FragmentKind::kSource;
}

bool IsSourceFragment(AnyText name, AnyText data) {
  // What is left of a damaged fragment can look like source.
  for (const char* suffix : {".cubin", ".fatbin", ".ltoir", ".ptx", ".o", ".a"}) {
    if (name.ends_with(suffix)) return false;
  }
  return KindOfFragment(data) == FragmentKind::kSource;
}

}  // namespace cubind
