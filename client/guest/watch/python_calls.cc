// A trace function for Python 3.11 and older, which passes on only the start of code that is still
// of interest. One written in Python would be called millions of times in a compile.
// guest/python/_cubind_witness.py is the only caller, and always holds the interpreter's lock.

#include <unordered_set>

#include "client/guest/watch/export.h"

namespace cubind::watch {
namespace {

struct PythonObject;

// PyTrace_CALL.
constexpr int kCallEvent = 0;

// Of the interpreter that is running, which this library is not linked with.
struct PythonApi {
  PythonObject* (*code_of_frame)(PythonObject*);
  PythonObject* (*call)(PythonObject*, const char*, ...);
  void (*release)(PythonObject*);
} python;

auto& skipped_code = *new std::unordered_set<const PythonObject*>;

}  // namespace

// Takes PyFrame_GetCode, PyObject_CallFunction and Py_DecRef. No code is skipped after it.
CUBIND_EXPORT void CubindWatchResetCalls(const PythonApi* api) {
  python = *api;
  skipped_code.clear();
}

// The caller keeps the code alive.
CUBIND_EXPORT void CubindWatchSkipCode(const PythonObject* code) { skipped_code.insert(code); }

// A Py_tracefunc. `callback` is as sys.settrace would take it.
CUBIND_EXPORT int CubindWatchTraceCalls(PythonObject* callback, PythonObject* frame, int event,
                                        PythonObject* /*argument*/) {
  if (event != kCallEvent) return 0;
  PythonObject* code = python.code_of_frame(frame);
  const bool is_skipped = skipped_code.contains(code);
  python.release(code);
  if (is_skipped) return 0;
  PythonObject* result = python.call(callback, "Osz", frame, "call", nullptr);
  python.release(result);
  return result == nullptr ? -1 : 0;
}

}  // namespace cubind::watch
