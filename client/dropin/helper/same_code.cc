#include "client/dropin/helper/same_code.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace cubind::dropin {
namespace {

// What matters of a cubin or PTX, piece by piece.
using Pieces = std::vector<std::string>;

// NVRTC makes these names from the program's name and the random seed.
bool HasInternalName(absl::string_view text) {
  return absl::StrContains(text, "_INTERNAL_") || absl::StrContains(text, "_GLOBAL__N_") ||
         absl::StrContains(text, "__nv_static_");
}

bool IsLiteral(absl::string_view symbol) {
  return absl::StartsWith(symbol, "$str") || absl::StartsWith(symbol, "__unnamed_");
}

bool VariesWithPaths(absl::string_view literal) {
  return absl::StrContains(literal, '/') || HasInternalName(literal);
}

absl::string_view Slice(absl::string_view bytes, uint64_t offset, uint64_t size) {
  return offset > bytes.size() ? absl::string_view() : bytes.substr(offset, size);
}

template <typename Record>
std::vector<Record> Records(absl::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  if (!records.empty()) std::memcpy(records.data(), bytes.data(), records.size() * sizeof(Record));
  return records;
}

std::optional<Pieces> PiecesOfCubin(absl::string_view cubin) {
  const auto header = Records<Elf64_Ehdr>(cubin.substr(0, sizeof(Elf64_Ehdr)));
  if (header.empty()) return std::nullopt;
  const auto sections =
      Records<Elf64_Shdr>(Slice(cubin, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr)));
  if (header[0].e_shstrndx >= sections.size()) return std::nullopt;
  const auto content = [&](size_t index) {
    if (index >= sections.size() || sections[index].sh_type == SHT_NOBITS)
      return absl::string_view();
    return Slice(cubin, sections[index].sh_offset, sections[index].sh_size);
  };
  const auto string_at = [&](size_t table, uint32_t offset) {
    const absl::string_view rest = Slice(content(table), offset, absl::string_view::npos);
    return rest.substr(0, rest.find('\0'));
  };
  // It holds the string literals, so it is compared symbol by symbol.
  const auto is_initial_data = [&](size_t index) {
    return index < sections.size() &&
           string_at(header[0].e_shstrndx, sections[index].sh_name) == ".nv.global.init";
  };

  Pieces pieces;
  const auto add = [&](absl::string_view name, uint64_t size, absl::string_view bytes) {
    pieces.push_back(absl::StrCat(HasInternalName(name) ? "" : name, " ", size, " ", bytes));
  };
  for (size_t index = 0; index < sections.size(); ++index) {
    const Elf64_Shdr& section = sections[index];
    if ((section.sh_flags & SHF_ALLOC) != 0 && !is_initial_data(index)) {
      const absl::string_view name = string_at(header[0].e_shstrndx, section.sh_name);
      // A relocatable cubin gives these a type of NVIDIA's, and no bytes.
      const bool is_blank = absl::StartsWith(name, ".nv.shared") || name == ".nv.global";
      add(name, section.sh_size, is_blank ? "" : content(index));
    }
    if (section.sh_type != SHT_SYMTAB) continue;
    for (const Elf64_Sym& symbol : Records<Elf64_Sym>(content(index))) {
      if (!is_initial_data(symbol.st_shndx) || symbol.st_size == 0) continue;
      const absl::string_view name = string_at(section.sh_link, symbol.st_name);
      const absl::string_view bytes =
          Slice(content(symbol.st_shndx), symbol.st_value, symbol.st_size);
      if (!IsLiteral(name) || !VariesWithPaths(bytes)) add(name, symbol.st_size, bytes);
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
  if (first == second) return true;
  if (absl::StartsWith(first, ELFMAG) != absl::StartsWith(second, ELFMAG)) return false;
  if (!absl::StartsWith(first, ELFMAG)) return PiecesOfPtx(first) == PiecesOfPtx(second);
  const std::optional<Pieces> pieces = PiecesOfCubin(first);
  return pieces && pieces == PiecesOfCubin(second);
}

}  // namespace cubind::dropin
