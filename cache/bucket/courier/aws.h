#pragma once

#include <aws/common/byte_buf.h>
#include <aws/common/error.h>
#include <aws/common/string.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

// What it takes to call AWS's C libraries.
namespace cubind::courier {

// Its text is for the user, and holds no secret. Trying again at once would not help.
class Unusable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <auto Release>
struct Releaser {
  void operator()(auto* object) const { Release(object); }
};
template <typename Object, auto Release>
using Owned = std::unique_ptr<Object, Releaser<Release>>;
using OwnedString = Owned<aws_string, aws_string_destroy>;

inline aws_allocator* Allocator() { return aws_default_allocator(); }

inline aws_byte_cursor Cursor(std::string_view text) {
  return aws_byte_cursor_from_array(text.data(), text.size());
}

inline std::string_view View(aws_byte_cursor cursor) {
  return {reinterpret_cast<const char*>(cursor.ptr), cursor.len};
}

inline std::string Text(const aws_string* text) {
  return text == nullptr ? "" : std::string(View(aws_byte_cursor_from_string(text)));
}

inline OwnedString NewString(std::string_view text) {
  const aws_byte_cursor cursor = Cursor(text);
  return OwnedString(aws_string_new_from_cursor(Allocator(), &cursor));
}

// `encode` is one of the library's functions that append to a buffer.
inline std::string Encoded(std::string_view text, auto encode) {
  aws_byte_buf buffer;
  aws_byte_buf_init(&buffer, Allocator(), 3 * text.size() + 1);
  const aws_byte_cursor cursor = Cursor(text);
  encode(&buffer, &cursor);
  std::string encoded(View(aws_byte_cursor_from_buf(&buffer)));
  aws_byte_buf_clean_up(&buffer);
  return encoded;
}

template <typename Object>
Object* Checked(Object* made, const std::string& what) {
  if (made == nullptr) throw Unusable(what + ": " + aws_error_str(aws_last_error()));
  return made;
}

}  // namespace cubind::courier
