// What the shim would otherwise take from libstdc++, along with its exception handling. That is
// slow to load, and needs a glibc as new as the build machine's.

#include <cstddef>
#include <cstdlib>
#include <new>

void* operator new(std::size_t size) {
  void* memory = std::malloc(size == 0 ? 1 : size);
  if (memory == nullptr) std::abort();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

// NOLINTBEGIN(bugprone-std-namespace-modification)
namespace std {

void __throw_bad_alloc() { abort(); }
void __throw_bad_array_new_length() { abort(); }
void __throw_bad_function_call() { abort(); }
void __throw_length_error(const char*) { abort(); }
void __throw_logic_error(const char*) { abort(); }
void __throw_out_of_range_fmt(const char*, ...) { abort(); }

}  // namespace std

// Objects of libstdc++.a name these, and no exception ever passes through them.
extern "C" {
void __gxx_personality_v0() { std::abort(); }
void _Unwind_Resume() { std::abort(); }
void __cxa_begin_catch() { std::abort(); }
void __cxa_end_catch() { std::abort(); }
void __cxa_rethrow() { std::abort(); }
}
// NOLINTEND(bugprone-std-namespace-modification)
