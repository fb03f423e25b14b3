#include "base/plain/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/processor/processor.h"

// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as numbers.
namespace cubind {
namespace {

// The pages that the loader made read-only once it had relocated them.
struct SealedPages {
  Elf64_Addr base = 0;
  Elf64_Addr start = 0;
  Elf64_Addr end = 0;
};

Elf64_Addr PageOf(Elf64_Addr address) { return address - address % getpagesize(); }

int FindSealedPages(dl_phdr_info* object, size_t /*size*/, void* found) {
  auto& pages = *static_cast<SealedPages*>(found);
  if (object->dlpi_addr != pages.base) return 0;
  for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    pages.start = PageOf(pages.base + segment.p_vaddr);
    pages.end = PageOf(pages.base + segment.p_vaddr + segment.p_memsz);
  }
  return 1;
}

bool Store(Elf64_Addr slot, const void* address, const SealedPages& sealed) {
  void* page = reinterpret_cast<void*>(PageOf(slot));
  const bool is_sealed = slot >= sealed.start && slot < sealed.end;
  if (is_sealed && mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(reinterpret_cast<const void**>(slot), address, __ATOMIC_RELEASE);
  if (is_sealed) mprotect(page, getpagesize(), PROT_READ);
  return true;
}

}  // namespace

bool TryReplaceImports(void* library, std::initializer_list<Replacement> replacements) {
  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  SealedPages sealed{.base = map->l_addr};
  dl_iterate_phdr(FindSealedPages, &sealed);
  // glibc has made the addresses among these absolute.
  std::map<Elf64_Sxword, Elf64_Xword> tags;
  for (const Elf64_Dyn* tag = map->l_ld; tag->d_tag != DT_NULL; ++tag) {
    tags[tag->d_tag] = tag->d_un.d_val;
  }
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(tags[DT_SYMTAB]);
  const auto* names = reinterpret_cast<const char*>(tags[DT_STRTAB]);
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const auto* first = reinterpret_cast<const Elf64_Rela*>(tags[table]);
    for (const Elf64_Rela& relocation : std::span(first, tags[size] / sizeof *first)) {
      if (!processor::IsImport(relocation)) continue;
      const std::string_view name = names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      const auto* found = std::ranges::find(replacements, name, &Replacement::symbol);
      if (found == replacements.end()) continue;
      if (!Store(map->l_addr + relocation.r_offset, found->address, sealed)) return false;
    }
  }
  return true;
}

}  // namespace cubind
// NOLINTEND(performance-no-int-to-ptr)
