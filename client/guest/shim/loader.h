#pragma once

// The dynamic loader's functions, found by reading the symbol tables of what is loaded. The shim
// cannot be linked to them: it wraps two, and before glibc 2.34 they are in a library that most
// programs lack. Nothing here locks, allocates or calls the C library.
namespace cubind::shim {

using Dlsym = void* (*)(void* handle, const char* name);
using Dlvsym = void* (*)(void* handle, const char* name, const char* version);

// The function that the shim's own export `name` hides: the C library's, or another wrapper's.
void* FindAfterShim(const char* name);

// As the loader found it.
const char* PathOfShim();

// The C library's own functions, whoever wraps them.
Dlsym PlainDlsym();
void* PlainDlvsym(void* handle, const char* name, const char* version);
// A new handle of an object that is loaded, or null.
void* OpenLoaded(const char* object);
void* OpenLibrary(const char* path);
void CloseLibrary(void* handle);
void ForgetLoaderError();

// Sanitizers and allocators call dlsym before the C library can be used, even for strncmp.
constexpr bool StartsWith(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) ++text, ++prefix;
  return *prefix == '\0';
}

constexpr bool IsSameText(const char* first, const char* second) {
  return StartsWith(first, second) && StartsWith(second, first);
}

}  // namespace cubind::shim
