#include "client/guest/library/local/fresh_library.h"

#include <csignal>
#include <map>
#include <tuple>
#include <vector>

#include "client/guest/library/local/imports.h"
#include "client/guest/library/local/local_toolkit.h"

// Null unless the program has LeakSanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __lsan_disable();
extern "C" [[gnu::weak, gnu::visibility("default")]] void __lsan_enable();
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace cubind {
namespace {

// The copies that no job is using. Thread-safe.
class Shelf {
 public:
  // Never destroyed, since a static Client may be used while the program exits.
  static Shelf& Get() {
    static auto& shelf = *new Shelf;
    return shelf;
  }

  // Null if there is none. Each call is followed by one of Return.
  std::unique_ptr<LibraryCopy> Borrow(const std::string& path) {
    const std::lock_guard lock(mutex_);
    ++jobs_;
    auto& copies = copies_[path];
    std::erase_if(copies, [](const auto& copy) { return !copy->IsOpen(); });
    if (copies.empty()) return nullptr;
    std::unique_ptr<LibraryCopy> copy = std::move(copies.back());
    copies.pop_back();
    return copy;
  }

  void Return(const std::string& path, std::unique_ptr<LibraryCopy> copy) {
    const std::lock_guard lock(mutex_);
    if (copy) copies_[path].push_back(std::move(copy));
    if (--jobs_ > 0) return;
    // Each takes 100 MB.
    for (auto& [name, copies] : copies_) copies.resize(std::min<size_t>(copies.size(), 1));
  }

  std::mutex& originals() { return originals_; }

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<std::unique_ptr<LibraryCopy>>> copies_;
  int jobs_ = 0;
  std::mutex originals_;
};

bool IsLoaded(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

void* Open(const std::string& path) {
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  throw Error(ErrorCode::kFailedPrecondition, dlerror());
}

// A handler of the library's would outlive its code, and the signals are the program's.
int OnlyAskForAction(int signal, const struct sigaction* /*wanted*/, struct sigaction* current) {
  return sigaction(signal, nullptr, current);
}

sighandler_t OnlyAskForHandler(int signal, sighandler_t /*wanted*/) {
  struct sigaction current {};
  return sigaction(signal, nullptr, &current) == 0 ? current.sa_handler : SIG_ERR;
}

}  // namespace

FreshLibrary::FreshLibrary(const std::string& path)
    : path_(path), copy_(Shelf::Get().Borrow(path)) {
  // What the library keeps for life is lost with it, which must not fail the program's own check.
  if (__lsan_disable != nullptr) __lsan_disable();
  try {
    Load();
  } catch (...) {
    Unload();
    throw;
  }
}

FreshLibrary::~FreshLibrary() { Unload(); }

void FreshLibrary::Load() {
  try {
    if (!copy_) {
      // NVRTC opens its builtins by name, and so finds these. They hold only data.
      for (const auto& builtins : BuiltinsBeside(path_)) Open(builtins);
      copy_ = std::make_unique<LibraryCopy>(path_);
    }
    handle_ = Open(copy_->path());
  } catch (const Error& error) {
    // As without /proc. The file itself is as fresh, while nobody else has it loaded.
    copy_.reset();
    original_ = std::unique_lock(Shelf::Get().originals());
    if (IsLoaded(path_)) {
      throw Error(ErrorCode::kFailedPrecondition,
                  Concat("the program has ", path_,
                         " loaded, and a fresh copy of it cannot be had: ", error.what()));
    }
    handle_ = Open(path_);
  }
  ReplaceImports(handle_, {{"sigaction", reinterpret_cast<const void*>(OnlyAskForAction)},
                           {"signal", reinterpret_cast<const void*>(OnlyAskForHandler)}});
}

void FreshLibrary::Unload() {
  if (handle_ != nullptr) dlclose(handle_);
  if (__lsan_enable != nullptr) __lsan_enable();
  // The loader may keep a library. Its path then stays taken, so the descriptor must too.
  if (copy_ && IsLoaded(copy_->path())) std::ignore = copy_.release();
  Shelf::Get().Return(path_, std::move(copy_));
}

}  // namespace cubind
