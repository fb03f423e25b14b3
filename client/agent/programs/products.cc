#include "client/agent/programs/products.h"

#include <elf.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/cuda/elf.h"
#include "base/plain/fragment_kind.h"
#include "base/text.h"

namespace cubind::agent {
namespace {

// In `form`, '9' is a digit, 'x' a hexadecimal one, 'A' a letter, and '?' a digit or a space.
bool HasForm(absl::string_view text, absl::string_view form) {
  return std::ranges::equal(text, form, [](char c, char wanted) {
    switch (wanted) {
      case '9':
        return absl::ascii_isdigit(c);
      case 'x':
        return absl::ascii_isxdigit(c);
      case 'A':
        return absl::ascii_isalpha(c);
      case '?':
        return absl::ascii_isdigit(c) || c == ' ';
      default:
        return c == wanted;
    }
  });
}

bool HasLineOfForm(absl::string_view lines, absl::string_view form) {
  const std::vector<absl::string_view> all = absl::StrSplit(lines, '\n');
  return std::ranges::any_of(all, [&](absl::string_view line) { return HasForm(line, form); });
}

class ProductReader {
 public:
  ProductReader(const ToolReport& report, bool is_object);

  void Read(absl::string_view name, absl::string_view content);
  Products Take() { return std::move(products_); }

 private:
  void ReadPreprocessed(absl::string_view text);
  void ReadPtx(absl::string_view text);
  void ReadElf(absl::string_view elf);
  void ReadSymbols(const ElfSection& symbols, absl::string_view names);
  void Reach(ModuleId::Reach reach) { products_.id.reach = std::max(products_.id.reach, reach); }
  bool HasId(absl::string_view text) const { return !id_.empty() && Mentions(text, id_); }

  Products products_;
  // The part that every name made from the id has.
  absl::string_view id_;
  bool is_linkable_device_code_ = false;
};

ProductReader::ProductReader(const ToolReport& report, bool is_object) {
  for (const Intermediate& file : report.intermediates) {
    if (!absl::EndsWith(file.name, ".module_id")) continue;
    // Only one id is followed, so the others are taken to have reached the result.
    products_.is_opaque |= !id_.empty();
    const absl::string_view id = absl::StripAsciiWhitespace(file.content);
    const absl::string_view without_number = id.substr(0, id.find_last_not_of("0123456789") + 1);
    const absl::string_view hash = id.substr(0, 10);
    const bool is_known = HasForm(hash, "_xxxxxxxx_") && without_number.size() >= hash.size();
    id_ = is_known ? hash.substr(1) : id;
    products_.id.is_random =
        !is_known || (without_number != id && without_number.size() > hash.size() &&
                      HasForm(without_number.substr(without_number.size() - 10), "_xxxxxxxx_"));
  }
  const absl::string_view code = report.outputs.files.back().content;
  const bool is_relocatable = std::ranges::any_of(report.steps, [](const ToolStep& step) {
    return std::ranges::count(step.arguments, "--device-c") > 0;
  });
  is_linkable_device_code_ = is_relocatable || (!is_object && !absl::StrContains(code, '\0'));
}

void ProductReader::Read(absl::string_view name, absl::string_view content) {
  if (absl::EndsWith(name, ".module_id")) return;
  if (absl::StartsWith(content, ELFMAG)) return ReadElf(content);
  // It compresses the cubins and PTX, which are read by themselves.
  if (KindOfFragment(content) == FragmentKind::kFatbin) return products_.code.push_back(content);
  if (absl::StrContains(content.substr(0, content.size() - 1), '\0')) {
    products_.is_opaque = true;
    if (!id_.empty()) Reach(ModuleId::Reach::kLink);
  } else if (name.empty() || absl::EndsWith(name, ".ptx")) {
    ReadPtx(content);
  } else {
    products_.has_preprocessed_text |= absl::EndsWith(name, ".ii") || absl::EndsWith(name, ".i");
    ReadPreprocessed(content);
  }
}

void ProductReader::ReadPreprocessed(absl::string_view text) {
  bool is_system_header = false;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StartsWith(line, "# ") && line.size() > 2 && absl::ascii_isdigit(line[2])) {
      is_system_header = absl::StrContains(line.substr(line.rfind('"') + 1), '3');
      continue;
    }
    products_.asks_for_file_name |= !is_system_header && (Mentions(line, "__builtin_FILE") ||
                                                          Mentions(line, "source_location"));
    // What lies between strings comes along, since telling them apart would take a lexer.
    const size_t first = line.find('"');
    if (first == line.npos) continue;
    for (const absl::string_view piece :
         absl::StrSplit(line.substr(first, line.rfind('"') - first), absl::ByAnyChar("\"\\"),
                        absl::SkipEmpty())) {
      absl::StrAppend(&products_.literals, piece, "\n");
    }
  }
}

void ProductReader::ReadPtx(absl::string_view text) {
  products_.code.push_back(text);
  products_.has_debug_information |= Mentions(text, ".debug_info");
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripLeadingAsciiWhitespace(line);
    if (!absl::StartsWith(line, ".")) continue;
    products_.has_line_tables |= absl::StartsWith(line, ".file");
    if (HasId(line)) {
      if (Mentions(line, ".entry")) Reach(ModuleId::Reach::kKernelName);
      if (is_linkable_device_code_ &&
          (absl::StartsWith(line, ".visible") || absl::StartsWith(line, ".weak"))) {
        Reach(ModuleId::Reach::kLink);
      }
    }
    const size_t numbers = absl::StartsWith(line, ".b8") ? 3 : line.find("= {");
    if (numbers == line.npos) continue;
    for (const absl::string_view number :
         absl::StrSplit(line.substr(numbers), absl::ByAnyChar("{,}"))) {
      if (int byte = 0; absl::SimpleAtoi(number, &byte))
        products_.ptx_data += static_cast<char>(byte);
    }
    if (numbers != 3) products_.ptx_data += '\0';
  }
}

void ProductReader::ReadElf(absl::string_view elf) {
  const absl::StatusOr<std::vector<ElfSection>> sections = SectionsOf(elf);
  if (!sections.ok()) {
    products_.is_opaque = true;
    return;
  }
  const bool is_cubin = ReadAt<Elf64_Ehdr>(elf, 0).value_or(Elf64_Ehdr()).e_machine == EM_CUDA;
  for (const ElfSection& section : *sections) {
    products_.is_opaque |= (section.header.sh_flags & SHF_COMPRESSED) != 0 ||
                           absl::StartsWith(section.name, ".zdebug") ||
                           absl::StartsWith(section.name, ".gnu.lto_") ||
                           section.name == ".llvm.lto" || section.name == ".llvmbc";
    products_.has_line_tables |= section.name == ".debug_line";
    products_.has_debug_information |= section.name == ".debug_info";
    if (section.header.sh_type == SHT_SYMTAB && !is_cubin) {
      ReadSymbols(section, (*sections)[section.header.sh_link].data);
    } else if (section.header.sh_type != SHT_STRTAB || (section.header.sh_flags & SHF_ALLOC) != 0) {
      products_.code.push_back(section.data);
    }
    // GCC's own LTO keeps its symbols where they cannot be read.
    if (absl::StartsWith(section.name, ".gnu.lto_") && !id_.empty()) Reach(ModuleId::Reach::kLink);
  }
}

void ProductReader::ReadSymbols(const ElfSection& symbols, absl::string_view names) {
  bool has_weak_name = false;
  for (size_t at = 0; const auto symbol = ReadAt<Elf64_Sym>(symbols.data, at);
       at += sizeof *symbol) {
    const int binding = ELF64_ST_BIND(symbol->st_info);
    if (binding == STB_LOCAL || symbol->st_shndx == SHN_UNDEF) continue;
    absl::string_view name = absl::ClippedSubstr(names, symbol->st_name);
    name = name.substr(0, name.find('\0'));
    if (binding != STB_GLOBAL || symbol->st_shndx == SHN_COMMON) {
      has_weak_name |= HasId(name);
    } else if (HasId(name)) {
      Reach(ModuleId::Reach::kLink);
    } else {
      products_.has_strong_symbol = true;
    }
  }
  // A link would take two such for one, if it could take the two objects at all. Each user of
  // libcu++ has one.
  if (has_weak_name && !products_.has_strong_symbol) Reach(ModuleId::Reach::kLink);
}

}  // namespace

Products Products::Of(const ToolReport& report, bool is_object, absl::string_view preprocessed) {
  ProductReader reader(report, is_object);
  if (!preprocessed.empty()) reader.Read(".ii", preprocessed);
  for (const Intermediate& file : report.intermediates) reader.Read(file.name, file.content);
  reader.Read("", report.outputs.files.back().content);
  return reader.Take();
}

bool Products::HasTimestamp() const { return HasLineOfForm(literals, "AAA AAA ?9 99:99:99 9999"); }

bool Products::HasDateOrTime() const {
  return HasLineOfForm(literals, "AAA ?9 9999") || HasLineOfForm(literals, "99:99:99");
}

std::vector<absl::string_view> Products::Texts() const {
  std::vector<absl::string_view> texts = code;
  texts.insert(texts.end(), {literals, ptx_data});
  return texts;
}

}  // namespace cubind::agent
