#pragma once

#include "client/guest/shim/hook.h"
#include "client/guest/shim/library.h"

namespace cubind::shim {

// A function that the program asked for, and what runs in its place.
struct Binding {
  // A function that is not a compiler library's own is called once the library has caught up.
  static Binding To(void* function, const char* name);

  Word Call(const Words& arguments) const { return hook(real, arguments); }

  RealFunction real;
  Hook hook = nullptr;
};

// Whether `name` is a function of either API whose answer a served job changes.
bool HasOwnHook(const char* name);

// A plain function that runs `binding`, or null if none is left.
void* ThunkFor(Binding binding);

}  // namespace cubind::shim
