#include "client/agent/compare/same_output.h"

#include <elf.h>

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/cuda/elf.h"
#include "base/digest.h"
#include "base/plain/fragment_kind.h"
#include "client/agent/compare/same_code.h"

namespace cubind::agent {
namespace {

// A module's id and nvcc's temporary names both have eight hexadecimal digits between underscores.
bool HasOwnName(absl::string_view text) {
  for (size_t at = text.find('_'); at != text.npos; at = text.find('_', at + 1)) {
    const absl::string_view rest = text.substr(at + 1, 9);
    if (rest.size() == 9 && rest.back() == '_' &&
        std::ranges::all_of(rest.substr(0, 8), absl::ascii_isxdigit)) {
      return true;
    }
  }
  return false;
}

absl::string_view Steady(absl::string_view name) { return HasOwnName(name) ? "" : name; }

bool IsDeviceCode(const ElfSection& section) {
  return KindOfFragment(section.data) == FragmentKind::kFatbin;
}

// Such a name's length varies, and moves all that follows it.
bool HasNamesInData(const ElfSection& section) {
  return (section.header.sh_flags & SHF_EXECINSTR) == 0 && HasOwnName(section.data);
}

void AddRelocations(const std::vector<ElfSection>& sections, const ElfSection& table,
                    Hasher& hasher) {
  if (table.header.sh_info >= sections.size() || table.header.sh_link >= sections.size()) return;
  const ElfSection& patched = sections[table.header.sh_info];
  if ((patched.header.sh_flags & SHF_ALLOC) == 0) return;
  const ElfSection& symbols = sections[table.header.sh_link];
  const absl::string_view names = sections[symbols.header.sh_link].data;
  for (size_t at = 0; const auto entry = ReadAt<Elf64_Rela>(table.data, at); at += sizeof *entry) {
    const auto symbol =
        ReadAt<Elf64_Sym>(symbols.data, ELF64_R_SYM(entry->r_info) * sizeof(Elf64_Sym));
    if (!symbol) return;
    const absl::string_view name = absl::ClippedSubstr(names, symbol->st_name);
    hasher.Field("symbol", Steady(name.substr(0, name.find('\0'))));
    hasher.Number(ELF64_R_TYPE(entry->r_info));
    // Against a section, the addend is a place in it.
    if (ELF64_ST_TYPE(symbol->st_info) != STT_SECTION) hasher.Number(entry->r_addend);
  }
}

std::optional<Digest> DigestOfHostCode(absl::string_view object) {
  const absl::StatusOr<std::vector<ElfSection>> sections = SectionsOf(object);
  if (!sections.ok()) return std::nullopt;
  Hasher hasher;
  for (const ElfSection& section : *sections) {
    if (section.header.sh_type == SHT_RELA) AddRelocations(*sections, section, hasher);
    if ((section.header.sh_flags & SHF_ALLOC) == 0 || IsDeviceCode(section)) continue;
    hasher.Field("section", Steady(section.name));
    if (!HasNamesInData(section)) {
      hasher.Number(section.header.sh_size).Raw(section.data);
      continue;
    }
    for (const absl::string_view piece : absl::StrSplit(section.data, '\0', absl::SkipEmpty())) {
      hasher.Field("piece", Steady(piece));
    }
  }
  return hasher.Finish();
}

}  // namespace

std::string ComparedCode::DigestOfDeviceCode(const ToolReport& report) {
  std::multiset<std::string> digests;
  for (const Intermediate& file : report.intermediates) {
    if (absl::EndsWith(file.name, ".ptx") || absl::EndsWith(file.name, ".cubin")) {
      digests.insert(DigestOfCode(file.content).bytes());
    } else if (absl::EndsWith(file.name, ".ltoir")) {
      digests.insert(Digest::Of(file.content).bytes());
    }
  }
  Hasher hasher;
  for (const std::string& digest : digests) hasher.Raw(digest);
  return hasher.Finish().bytes();
}

bool SameOutput(const ComparedCode& first, const ComparedCode& second) {
  if (first.code == second.code) return true;
  const std::optional<Elf64_Ehdr> elf =
      absl::StartsWith(first.code, ELFMAG) ? ReadAt<Elf64_Ehdr>(first.code, 0) : std::nullopt;
  if (elf ? elf->e_machine == EM_CUDA : !absl::StrContains(first.code, '\0')) {
    return SameCode(first.code, second.code);
  }
  if (first.device_code != second.device_code) return false;
  if (!elf) return KindOfFragment(first.code) == FragmentKind::kFatbin;
  const std::optional<Digest> host_code = DigestOfHostCode(first.code);
  return host_code && host_code == DigestOfHostCode(second.code);
}

}  // namespace cubind::agent
