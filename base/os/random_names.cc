#include "base/os/random_names.h"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace cubind {
namespace {

constexpr mode_t kForOthers = S_IRWXG | S_IRWXO;

struct Piece {
  size_t start = 0;
  size_t size = 0;
};

bool IsInDraw(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Whether the text starts as `form`, in which 'x' is a hexadecimal digit and 'y' one of "89ab".
bool StartsAs(absl::string_view text, absl::string_view form) {
  return std::ranges::equal(text.substr(0, form.size()), form, [](char c, char wanted) {
    return wanted == 'x'   ? absl::ascii_isxdigit(c)
           : wanted == 'y' ? absl::StrContains("89abAB", c)
                           : c == wanted;
  });
}

std::optional<Piece> UuidIn(absl::string_view name) {
  // The last is DeepGEMM's, which comes after a process id.
  for (const absl::string_view form :
       {"xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx", "xxxxxxxxxxxx4xxxyxxxxxxxxxxxxxxx",
        "-xxxxxxxx-xxxxxxxx-xxxxxxxx"}) {
    for (size_t at = 0; at + form.size() <= name.size(); ++at) {
      if (!StartsAs(name.substr(at), form)) continue;
      size_t start = at;
      while (form[0] == '-' && start > 0 && absl::ascii_isdigit(name[start - 1])) --start;
      const size_t end = at + form.size();
      if ((start == 0 || !absl::ascii_isxdigit(name[start - 1])) &&
          (end == name.size() || !absl::ascii_isxdigit(name[end]))) {
        return Piece{start, end - start};
      }
    }
  }
  return std::nullopt;
}

// umask() cannot read the mask without changing it for every thread.
bool IsAllPrivate() {
  static const bool is_private = [] {
    std::ifstream status("/proc/self/status");
    mode_t mask = 0;
    for (std::string word; status >> word;) {
      if (word == "Umask:" && status >> std::oct >> mask) return (mask & S_IRGRP) != 0;
    }
    return true;
  }();
  return is_private;
}

// People put digits at the end of a word, and capitals at its start.
bool IsJumbled(absl::string_view text) {
  return std::ranges::adjacent_find(
             text,
             [](char first, char second) {
               return (absl::ascii_isdigit(first) && absl::ascii_isalpha(second)) ||
                      (absl::ascii_isupper(first) && absl::ascii_islower(second));
             }) != text.end() &&
         std::ranges::any_of(text, absl::ascii_isdigit);
}

// Python draws 8 characters after "tmp", the mktemp command 10 after "tmp.", and the C library 6.
// Each makes the file private.
std::optional<Piece> TemporaryPieceIn(absl::string_view name, const std::string& path) {
  const size_t start = absl::StartsWith(name, "tmp.") ? 4 : 0;
  const size_t end = std::min(name.find('.', start), name.size());
  size_t size = 0;
  while (size < end && IsInDraw(name[end - size - 1])) ++size;
  if (size < 6) return std::nullopt;

  struct stat info {};
  const bool exists = lstat(path.c_str(), &info) == 0;
  if (exists && (info.st_mode & kForOthers) != 0) return std::nullopt;
  if (start == 4 && size == 10 && end == 14) return Piece{4, 10};
  if (absl::StartsWith(name, "tmp") && size == 11 && end == 11) return Piece{3, 8};
  // After a prefix of the program's own, only the mode and the jumble tell it from a word.
  const bool has_capital = std::ranges::any_of(name.substr(end - 6, 6), absl::ascii_isupper);
  size = has_capital || size < 8 ? 6 : 8;
  if (!exists || IsAllPrivate() || !IsJumbled(name.substr(end - size, size))) return std::nullopt;
  return Piece{end - size, size};
}

}  // namespace

std::string WithoutRandomNames(absl::string_view path) {
  std::vector<std::string> names = absl::StrSplit(path, '/');
  size_t end = 0;
  for (std::string& name : names) {
    end += name.size() + 1;
    std::optional<Piece> piece = UuidIn(name);
    if (!piece) piece = TemporaryPieceIn(name, std::string(path.substr(0, end - 1)));
    if (piece) name.replace(piece->start, piece->size, 1, '*');
  }
  return absl::StrJoin(names, "/");
}

}  // namespace cubind
