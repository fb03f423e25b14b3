#include "client/service/notices.h"

#include <unistd.h>

#include <set>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/os/file.h"
#include "base/text.h"

namespace cubind {
namespace {

// A notice can quote the server, and so be different each time.
constexpr size_t kMaxNotices = 32;

struct Noticeboard {
  static Noticeboard& Get() {
    static auto& board = *new Noticeboard;
    return board;
  }

  absl::Mutex mutex;
  std::set<std::string> told ABSL_GUARDED_BY(mutex);
  bool is_holding ABSL_GUARDED_BY(mutex) = false;
  std::string held ABSL_GUARDED_BY(mutex);
};

}  // namespace

void Tell(absl::string_view notice) {
  Noticeboard& board = Noticeboard::Get();
  const absl::MutexLock lock(&board.mutex);
  if (board.told.size() == kMaxNotices || !board.told.emplace(notice).second) return;
  absl::StrAppend(&board.held, "cubind: ", Printable(notice), "\n");
  if (!board.is_holding) WriteAll(STDERR_FILENO, std::exchange(board.held, ""));
}

void HoldNotices() {
  Noticeboard& board = Noticeboard::Get();
  const absl::MutexLock lock(&board.mutex);
  board.is_holding = true;
}

std::string TakeNotices() {
  Noticeboard& board = Noticeboard::Get();
  const absl::MutexLock lock(&board.mutex);
  return std::exchange(board.held, "");
}

}  // namespace cubind
