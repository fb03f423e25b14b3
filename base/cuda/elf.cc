#include "base/cuda/elf.h"

#include "absl/strings/match.h"
#include "base/bytes.h"

namespace cubind {
namespace {

// Shared, local and uninitialised global memory take no room in the file, whatever their type.
bool TakesNoRoom(const Elf64_Shdr& section, absl::string_view name) {
  return section.sh_type == SHT_NOBITS || section.sh_type == SHT_NULL ||
         (section.sh_type >= SHT_LOPROC &&
          (absl::StrContains(name, ".shared") || absl::StrContains(name, ".local") ||
           absl::EndsWith(name, ".global")));
}

}  // namespace

absl::StatusOr<std::vector<ElfSection>> SectionsOf(absl::string_view elf) {
  const auto header = ReadAt<Elf64_Ehdr>(elf, 0);
  if (!header || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_shentsize != sizeof(Elf64_Shdr)) {
    return Damaged("it has no 64-bit ELF header");
  }
  const auto section_at = [&](uint64_t index) {
    return ReadAt<Elf64_Shdr>(elf, header->e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto first = section_at(0);
  if (!first || !Slice(elf, header->e_phoff, uint64_t{header->e_phnum} * header->e_phentsize)) {
    return Damaged("its ELF tables pass its end");
  }
  // Counts that do not fit the header are kept in the first section.
  const uint64_t count = header->e_shnum != 0 ? header->e_shnum : first->sh_size;
  const uint64_t names_index =
      header->e_shstrndx != SHN_XINDEX ? header->e_shstrndx : first->sh_link;
  const auto names_section = section_at(names_index);
  const auto names = names_section && names_index < count
                         ? Slice(elf, names_section->sh_offset, names_section->sh_size)
                         : std::nullopt;
  if (!names) return Damaged("its ELF section names pass its end");

  std::vector<ElfSection> sections(1);
  for (uint64_t index = 1; index < count; ++index) {
    const auto section = section_at(index);
    if (!section || section->sh_name >= names->size() || section->sh_link >= count) {
      return Damaged(absl::StrCat("ELF section ", index, " has no sound header"));
    }
    absl::string_view name = names->substr(section->sh_name);
    name = name.substr(0, name.find('\0'));
    const auto data = TakesNoRoom(*section, name)
                          ? absl::string_view()
                          : Slice(elf, section->sh_offset, section->sh_size);
    if (!data) return Damaged(absl::StrCat("ELF section ", index, " passes its end"));
    sections.push_back({*section, name, *data});
  }
  return sections;
}

}  // namespace cubind
