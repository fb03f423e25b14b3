// Notes the variables and files that one library of the process asks for, and the variables of some
// others, from before their constructors run. It changes no answer.
// guest/python/_cubind_watch.py is the only caller.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "base/plain/files.h"
#include "base/plain/imports.h"
#include "client/guest/watch/export.h"
#include "client/wire/file_access.h"

namespace cubind::watch {
namespace {

using enum FileAccess::Kind;

// The page with the one library's notes for the whole process, and that with the others'. Each
// further page has the files of some calls.
constexpr uint64_t kProcess = 0;
constexpr uint64_t kOthers = 1;

std::mutex notes_mutex;
// Each is a word, a name and a detail, each ending with NUL. The library may ask while it exits.
auto& notes = *new std::map<uint64_t, std::set<std::string>>;
auto& other_endings = *new std::set<std::string>;
// This library too calls __gmon_start__, before its constructors have made the two above.
constinit std::atomic<bool> has_started = false;

constinit thread_local const char* awaited_library = nullptr;
constinit thread_local uint64_t current_page = kProcess;

void Note(uint64_t page, const char* word, const std::string& name,
          const std::string& detail = "") {
  const std::lock_guard lock(notes_mutex);
  notes[page].insert(std::string(word) + '\0' + name + '\0' + detail + '\0');
}

// It comes first, so that a change in between makes the note stale and not the result.
void NoteFile(FileAccess::Kind kind, const char* path) {
  if (current_page == kProcess || path == nullptr) return;
  const int saved_errno = errno;
  const char* word = kind == kRead ? "read" : kind == kList ? "list" : "look";
  Note(current_page, word, path, FileAccess::Record(kind, path).found);
  errno = saved_errno;
}

template <char* (*Real)(const char*), uint64_t Page>
char* GetVariable(const char* name) {
  char* value = Real(name);
  Note(Page, value == nullptr ? "unset" : "set", name, value == nullptr ? "" : value);
  return value;
}

template <auto Real, FileAccess::Kind Kind, typename... Rest>
auto WithPath(const char* path, Rest... rest) {
  NoteFile(Kind, path);
  return Real(path, rest...);
}

template <auto Real>
int VersionedStat(int /*version*/, const char* path, struct stat* info) {
  return WithPath<Real, kLook>(path, info);
}

FILE* OpenStream(const char* path, const char* mode) {
  if (mode[0] == 'r') NoteFile(kRead, path);
  return std::fopen(path, mode);
}

int OpenAt(int folder, const char* path, int flags, mode_t mode) {
  // Any other path starts from a folder that was noted as listed when it was opened.
  if ((folder == AT_FDCWD || path[0] == '/') && (flags & O_ACCMODE) != O_WRONLY &&
      (flags & (O_TRUNC | O_EXCL)) == 0) {
    const bool is_folder = S_ISDIR(StatusOfPath(path).value_or((struct stat){}).st_mode);
    NoteFile(is_folder ? kList : kRead, path);
  }
  return openat(folder, path, flags, mode);
}

int Open(const char* path, int flags, mode_t mode) { return OpenAt(AT_FDCWD, path, flags, mode); }

int MakeFolder(const char* path, mode_t mode) {
  const int result = mkdir(path, mode);
  if (result == 0) Note(kProcess, "made", path);
  return result;
}

char* MakeRandomFolder(char* pattern) {
  char* path = mkdtemp(pattern);
  if (path != nullptr) Note(kProcess, "made", path);
  return path;
}

// The ways in which it could read something unseen: through other libraries, or `environ`.
void NoteNeeds(const link_map& library) {
  std::multimap<ElfW(Sxword), ElfW(Xword)> tags;
  for (const ElfW(Dyn)* tag = library.l_ld; tag->d_tag != DT_NULL; ++tag) {
    tags.emplace(tag->d_tag, tag->d_un.d_val);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): glibc has made it an address.
  const std::string_view names(reinterpret_cast<const char*>(tags.find(DT_STRTAB)->second),
                               tags.find(DT_STRSZ)->second);
  for (const auto& [tag, offset] : tags) {
    if (tag == DT_NEEDED) Note(kProcess, "needs", &names[offset]);
  }
  if (names.find(std::string_view("environ", sizeof "environ")) != std::string_view::npos) {
    Note(kProcess, "needs", "environ");
  }
}

constexpr auto at = [](auto* function) { return reinterpret_cast<const void*>(function); };

template <uint64_t Page>
bool WatchVariables(link_map& library) {
  return TryReplaceImports(&library, {{"getenv", at(&GetVariable<getenv, Page>)},
                                      {"secure_getenv", at(&GetVariable<secure_getenv, Page>)}});
}

void WatchAll(link_map& library) {
  const void* status = at(&WithPath<::stat, kLook, struct stat*>);
  const void* link_status = at(&WithPath<lstat, kLook, struct stat*>);
  const bool is_attached =
      WatchVariables<kProcess>(library) &&
      TryReplaceImports(&library, {{"fopen", at(OpenStream)},
                                   {"fopen64", at(OpenStream)},
                                   {"open", at(Open)},
                                   {"open64", at(Open)},
                                   {"openat", at(OpenAt)},
                                   {"openat64", at(OpenAt)},
                                   {"stat", status},
                                   {"stat64", status},
                                   {"lstat", link_status},
                                   {"lstat64", link_status},
                                   {"__xstat", at(&VersionedStat<::stat>)},
                                   {"__xstat64", at(&VersionedStat<::stat>)},
                                   {"__lxstat", at(&VersionedStat<lstat>)},
                                   {"__lxstat64", at(&VersionedStat<lstat>)},
                                   {"access", at(&WithPath<access, kLook, int>)},
                                   {"opendir", at(&WithPath<opendir, kList>)},
                                   {"mkdir", at(MakeFolder)},
                                   {"mkdtemp", at(MakeRandomFolder)}});
  if (!is_attached) return;
  NoteNeeds(library);
  Note(kProcess, "watched", library.l_name);
}

bool IsAmongOthers(std::string_view path) {
  const std::lock_guard lock(notes_mutex);
  return std::ranges::any_of(other_endings, [&](const auto& end) { return path.ends_with(end); });
}

__attribute__((constructor)) void Start() {
  const auto unlock = [] { notes_mutex.unlock(); };
  pthread_atfork([] { notes_mutex.lock(); }, unlock, unlock);
  has_started = true;
}

}  // namespace

// Every library calls this, if anything defines it, between its relocation and its constructors.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
CUBIND_EXPORT void __gmon_start__() {
  Dl_info info;
  link_map* caller = nullptr;
  dladdr1(__builtin_return_address(0), &info, reinterpret_cast<void**>(&caller), RTLD_DL_LINKMAP);
  if (caller == nullptr || !has_started) return;
  const std::string_view path = caller->l_name;
  if (awaited_library != nullptr && path.ends_with(awaited_library)) {
    WatchAll(*caller);
  } else if (IsAmongOthers(path) && WatchVariables<kOthers>(*caller)) {
    Note(kOthers, "watched", caller->l_name);
  }
}

// Until it is called with null, a library that this thread loads is watched if its path ends so.
CUBIND_EXPORT void CubindWatchAwait(const char* ending) { awaited_library = ending; }

// From now on, any library whose path ends so has its variables watched when it is loaded.
CUBIND_EXPORT void CubindWatchVariablesOf(const char* ending) {
  const std::lock_guard lock(notes_mutex);
  other_endings.insert(ending);
}

// The files that the library asks for on this thread go on that page, or with 0 on none.
CUBIND_EXPORT void CubindWatchUsePage(uint64_t page) { current_page = page; }

CUBIND_EXPORT void CubindWatchForgetPage(uint64_t page) {
  const std::lock_guard lock(notes_mutex);
  notes.erase(page);
}

// Returns the size of the page's notes, and copies as much of them as there is room for.
CUBIND_EXPORT size_t CubindWatchReadPage(uint64_t page, char* buffer, size_t room) {
  const std::lock_guard lock(notes_mutex);
  std::string text;
  for (const std::string& note : notes[page]) text += note;
  text.copy(buffer, room);
  return text.size();
}

}  // namespace cubind::watch
