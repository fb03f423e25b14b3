#pragma once

#include <cstddef>

#include "base/plain/strings.h"

namespace cubind {

// Of a leading UTF-8 byte-order mark, or 0.
inline size_t ByteOrderMarkSize(AnyText text) { return text.starts_with("\xef\xbb\xbf") ? 3 : 0; }

// Whether the text starts as UTF-16 does, with a byte-order mark or without.
inline bool IsUtf16(AnyText text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return true;
  const auto is_letter = [&](size_t ascii, size_t zero) {
    const char c = text[ascii];
    return text[zero] == '\0' && ((c >= ' ' && c <= '~') || (c >= '\t' && c <= '\r'));
  };
  return text.size() >= 4 &&
         ((is_letter(0, 1) && is_letter(2, 3)) || (is_letter(1, 0) && is_letter(3, 2)));
}

}  // namespace cubind
