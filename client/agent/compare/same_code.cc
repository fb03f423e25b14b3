#include "client/agent/compare/same_code.h"

#include <elf.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/cuda/elf.h"

namespace cubind::agent {
namespace {

// What matters of a cubin or PTX, piece by piece.
using Pieces = std::vector<std::string>;

// NVRTC makes these names from the program's name and the random seed.
bool HasInternalName(absl::string_view text) {
  return absl::StrContains(text, "_INTERNAL_") || absl::StrContains(text, "_GLOBAL__N_") ||
         absl::StrContains(text, "__nv_static_");
}

// The last kind is the file's name in an assert of Triton's.
bool IsLiteral(absl::string_view symbol) {
  return absl::StartsWith(symbol, "$str") || absl::StartsWith(symbol, "__unnamed_") ||
         absl::StartsWith(symbol, "assertFile_");
}

bool VariesWithPaths(absl::string_view literal) {
  return absl::StrContains(literal, '/') || HasInternalName(literal);
}

// It holds the string literals, so it is compared symbol by symbol. From sm_100 on, the same bytes
// have a second section, whose name has a prefix.
bool IsInitialData(const ElfSection& section) {
  return absl::EndsWith(section.name, ".nv.global.init");
}

std::optional<Pieces> PiecesOfCubin(absl::string_view cubin) {
  const absl::StatusOr<std::vector<ElfSection>> sections = SectionsOf(cubin);
  if (!sections.ok()) return std::nullopt;

  Pieces pieces;
  const auto add = [&](absl::string_view name, uint64_t size, absl::string_view bytes) {
    pieces.push_back(absl::StrCat(HasInternalName(name) ? "" : name, " ", size, " ", bytes));
  };
  for (const ElfSection& section : *sections) {
    if ((section.header.sh_flags & SHF_ALLOC) != 0 && !IsInitialData(section)) {
      add(section.name, section.header.sh_size, section.data);
    }
    if (section.header.sh_type != SHT_SYMTAB) continue;
    const absl::string_view names = (*sections)[section.header.sh_link].data;
    for (size_t at = 0; const auto symbol = ReadAt<Elf64_Sym>(section.data, at);
         at += sizeof *symbol) {
      if (symbol->st_size == 0 || symbol->st_shndx >= sections->size()) continue;
      const ElfSection& home = (*sections)[symbol->st_shndx];
      if (!IsInitialData(home)) continue;
      absl::string_view name = absl::ClippedSubstr(names, symbol->st_name);
      name = name.substr(0, name.find('\0'));
      const absl::string_view bytes =
          Slice(home.data, symbol->st_value, symbol->st_size).value_or("");
      if (!IsLiteral(name) || !VariesWithPaths(bytes)) add(name, symbol->st_size, bytes);
    }
  }
  std::sort(pieces.begin(), pieces.end());
  return pieces;
}

// Whether the line defines a literal that varies, as in `.global .b8 $str[3] = {47, 97};`.
bool DefinesVaryingLiteral(absl::string_view line) {
  const size_t type = line.find(".b8 ");
  const size_t brace = line.find('{');
  if (type == line.npos || brace == line.npos || !IsLiteral(line.substr(type + 4))) return false;
  std::string literal;
  for (absl::string_view number : absl::StrSplit(line.substr(brace + 1), absl::ByAnyChar(",}"))) {
    if (int code = 0; absl::SimpleAtoi(number, &code)) literal += static_cast<char>(code);
  }
  return VariesWithPaths(literal);
}

Pieces PiecesOfPtx(absl::string_view ptx) {
  Pieces pieces;
  absl::flat_hash_map<absl::string_view, size_t> internal_names;
  for (absl::string_view line : absl::StrSplit(ptx, '\n')) {
    line = absl::StripAsciiWhitespace(line.substr(0, line.find("//")));
    if (absl::StartsWith(line, ".section")) break;  // The rest is for debuggers.
    if (absl::StartsWith(line, ".file") || DefinesVaryingLiteral(line)) continue;
    while (!line.empty()) {
      const size_t size = std::max<size_t>(1, line.find_first_of(" \t,;()[]{}+"));
      const absl::string_view word = line.substr(0, size);
      line.remove_prefix(word.size());
      if (HasInternalName(word)) {
        const size_t number = internal_names.emplace(word, internal_names.size()).first->second;
        pieces.push_back(absl::StrCat("internal ", number));
      } else {
        pieces.emplace_back(word);
      }
    }
  }
  return pieces;
}

}  // namespace

bool SameCode(absl::string_view first, absl::string_view second) {
  return first == second || DigestOfCode(first) == DigestOfCode(second);
}

Digest DigestOfCode(absl::string_view code) {
  const bool is_cubin = absl::StartsWith(code, ELFMAG);
  const std::optional<Pieces> pieces = is_cubin ? PiecesOfCubin(code) : PiecesOfPtx(code);
  if (!pieces) return Digest::Of(code);
  Hasher hasher;
  for (const std::string& piece : *pieces) hasher.Field(is_cubin ? "cubin" : "PTX", piece);
  return hasher.Finish();
}

}  // namespace cubind::agent
