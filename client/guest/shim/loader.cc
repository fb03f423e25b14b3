#include "client/guest/shim/loader.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstdint>

namespace cubind::shim {
namespace {

// Marks what is kept for old programs, such as the first posix_spawn.
constexpr ElfW(Half) kSupersededVersion = 0x8000;

template <typename T>
const T* Table(const link_map& object, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = object.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != tag) continue;
    // The loader relocates these in place, unless the section is read-only.
    const ElfW(Addr) address = entry->d_un.d_ptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<const T*>(address < object.l_addr ? address + object.l_addr : address);
  }
  return nullptr;
}

void* FindFunctionIn(const link_map& object, const char* name) {
  const auto* symbols = Table<ElfW(Sym)>(object, DT_SYMTAB);
  const auto* names = Table<char>(object, DT_STRTAB);
  const auto* versions = Table<ElfW(Half)>(object, DT_VERSYM);
  const auto at = [&](uint32_t index) -> void* {
    if (versions != nullptr && (versions[index] & kSupersededVersion) != 0) return nullptr;
    const ElfW(Sym)& symbol = symbols[index];
    const bool is_it = symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
                       IsSameText(names + symbol.st_name, name);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return is_it ? reinterpret_cast<void*>(object.l_addr + symbol.st_value) : nullptr;
  };
  if (const auto* table = Table<uint32_t>(object, DT_GNU_HASH)) {
    // Four words of sizes, a Bloom filter, the buckets, and chains that end in an odd word.
    const uint32_t* buckets = table + 4 + size_t{2} * table[2];
    const uint32_t* chains = buckets + table[0];
    uint32_t hash = 5381;
    for (const char* letter = name; *letter != '\0'; ++letter) hash = hash * 33 + *letter;
    for (uint32_t index = buckets[hash % table[0]]; index != 0; ++index) {
      if (void* function = at(index)) return function;
      if (chains[index - table[1]] % 2 != 0) break;
    }
  } else if (const auto* old_table = Table<uint32_t>(object, DT_HASH)) {
    for (uint32_t index = 1; index < old_table[1]; ++index) {
      if (void* function = at(index)) return function;
    }
  }
  return nullptr;
}

bool IsCLibrary(const link_map& object) {
  const char* names = Table<char>(object, DT_STRTAB);
  for (const ElfW(Dyn)* entry = object.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_SONAME) continue;
    const char* name = names + entry->d_un.d_val;
    return IsSameText(name, "libc.so.6") || IsSameText(name, "libdl.so.2");
  }
  return false;
}

// Only code that calls dlsym or is linked to a compiler gets here, so the library is loaded.
template <typename Function>
Function InCLibrary(std::atomic<void*>& known, const char* name) {
  for (const link_map* object = _r_debug.r_map; known == nullptr && object != nullptr;
       object = object->l_next) {
    if (void* function = IsCLibrary(*object) ? FindFunctionIn(*object, name) : nullptr) {
      known = function;
    }
  }
  return reinterpret_cast<Function>(known.load());
}

void* Open(const char* path, int flags) {
  static constinit std::atomic<void*> known = nullptr;
  return InCLibrary<void* (*)(const char*, int)>(known, "dlopen")(path, flags);
}

}  // namespace

void* FindAfterShim(const char* name) {
  bool is_after = false;
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    if (void* function = is_after ? FindFunctionIn(*object, name) : nullptr) return function;
    is_after |= object->l_ld == _DYNAMIC;
  }
  return nullptr;
}

const char* PathOfShim() {
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    if (object->l_ld == _DYNAMIC) return object->l_name;
  }
  return "";
}

Dlsym PlainDlsym() {
  static constinit std::atomic<void*> known = nullptr;
  return InCLibrary<Dlsym>(known, "dlsym");
}

void* PlainDlvsym(void* handle, const char* name, const char* version) {
  static constinit std::atomic<void*> known = nullptr;
  return InCLibrary<Dlvsym>(known, "dlvsym")(handle, name, version);
}

void* OpenLoaded(const char* object) { return Open(object, RTLD_LAZY | RTLD_NOLOAD); }

void* OpenLibrary(const char* path) { return Open(path, RTLD_LAZY); }

void CloseLibrary(void* handle) {
  static constinit std::atomic<void*> known = nullptr;
  InCLibrary<int (*)(void*)>(known, "dlclose")(handle);
}

void ForgetLoaderError() {
  static constinit std::atomic<void*> known = nullptr;
  InCLibrary<char* (*)()>(known, "dlerror")();
}

}  // namespace cubind::shim
