// The parsers of what people type and save: options, targets, addresses, sizes and sources.

#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/cuda/options.h"
#include "base/manifest/virtual_path.h"
#include "base/net/address.h"
#include "base/units.h"
#include "client/service/files/include_scan.h"
#include "server/pch/prologue.h"

namespace cubind {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

void Check(absl::string_view text) {
  // The client spells options anew, and the server must read them as the client did.
  const std::vector<std::string> words = absl::StrSplit(text, '\n');
  const Arch target{.number = 90};
  if (const auto once = AcceptOptions(ParseOptions(words), target); once.ok()) {
    const auto twice = AcceptOptions(ParseOptions(*once), target);
    Require(twice.ok() && *twice == *once);
  }
  if (const auto arch = Arch::Parse(text); arch.ok()) Require(*Arch::Parse(arch->Name()) == *arch);
  if (const auto address = Address::Parse(text); address.ok()) address->IsLocal();
  if (const auto size = ParseByteSize(text); size.ok()) Require(!FormatByteSize(*size).empty());
  if (const auto span = ParseTimeSpan(text); span.ok()) Require(*span > absl::ZeroDuration());

  for (const Include& include : ScanIncludes(text)) Require(absl::StrContains(text, include.name));
  const absl::string_view prologue = PrologueOf(text);
  Require(absl::StartsWith(text, prologue) && PrologueOf(prologue) == prologue);
  LeavesVirtualFolder(WithShortVirtualFolders(text));
}

}  // namespace
}  // namespace cubind

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cubind::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
