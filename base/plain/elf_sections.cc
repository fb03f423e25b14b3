#include "base/plain/elf_sections.h"

#include "base/plain/bytes.h"

namespace cubind {
namespace {

// Shared, local and uninitialised global memory take no room in the file, whatever their type.
bool TakesNoRoom(const Elf64_Shdr& section, std::string_view name) {
  return section.sh_type == SHT_NOBITS || section.sh_type == SHT_NULL ||
         (section.sh_type >= SHT_LOPROC &&
          (name.find(".shared") != std::string_view::npos ||
           name.find(".local") != std::string_view::npos || name.ends_with(".global")));
}

}  // namespace

std::vector<BasicElfSection<std::string_view>> ReadElfSections(std::string_view elf) {
  const auto header = ReadAt<Elf64_Ehdr>(elf, 0);
  if (!header || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_shentsize != sizeof(Elf64_Shdr)) {
    throw UnreadableData::Damaged("it has no 64-bit ELF header");
  }
  const auto section_at = [&](uint64_t index) {
    return ReadAt<Elf64_Shdr>(elf, header->e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto first = section_at(0);
  if (!first || !BytesAt(elf, header->e_phoff, uint64_t{header->e_phnum} * header->e_phentsize)) {
    throw UnreadableData::Damaged("its ELF tables pass its end");
  }
  // Counts that do not fit the header are kept in the first section.
  const uint64_t count = header->e_shnum != 0 ? header->e_shnum : first->sh_size;
  const uint64_t names_index =
      header->e_shstrndx != SHN_XINDEX ? header->e_shstrndx : first->sh_link;
  const auto names_section = section_at(names_index);
  const auto names = names_section && names_index < count
                         ? BytesAt(elf, names_section->sh_offset, names_section->sh_size)
                         : std::nullopt;
  if (!names) throw UnreadableData::Damaged("its ELF section names pass its end");

  std::vector<BasicElfSection<std::string_view>> sections(1);
  for (uint64_t index = 1; index < count; ++index) {
    const auto section = section_at(index);
    if (!section || section->sh_name >= names->size() || section->sh_link >= count) {
      throw UnreadableData::Damaged(Concat("ELF section ", index, " has no sound header"));
    }
    std::string_view name = names->substr(section->sh_name);
    name = name.substr(0, name.find('\0'));
    const auto data = TakesNoRoom(*section, name)
                          ? std::string_view()
                          : BytesAt(elf, section->sh_offset, section->sh_size);
    if (!data) throw UnreadableData::Damaged(Concat("ELF section ", index, " passes its end"));
    sections.push_back({*section, name, *data});
  }
  return sections;
}

}  // namespace cubind
