#pragma once

#include <string>

// Taking what NVRTC and nvJitLink made.
namespace cubind {

// Calls one of the libraries' pairs of functions, get-the-size then get-the-bytes. Both return
// zero for success.
template <typename Handle, typename GetSize, typename GetData>
std::string FetchBytes(Handle handle, GetSize get_size, GetData get_data) {
  size_t size = 0;
  if (get_size(handle, &size) != 0 || size == 0) return "";
  // Some versions leave the final NUL of a log out of its size.
  std::string data(size + 1, '\0');
  data.resize(get_data(handle, data.data()) == 0 ? size : 0);
  return data;
}

// Without the final NUL.
template <typename Handle, typename GetSize, typename GetData>
std::string FetchText(Handle handle, GetSize get_size, GetData get_data) {
  std::string text = FetchBytes(handle, get_size, get_data);
  if (!text.empty() && text.back() == '\0') text.pop_back();
  return text;
}

// Without any NUL at its end.
template <typename Handle, typename GetSize, typename GetData>
std::string FetchLog(Handle handle, GetSize get_size, GetData get_data) {
  std::string log = FetchBytes(handle, get_size, get_data);
  log.erase(log.find_last_not_of('\0') + 1);
  return log;
}

}  // namespace cubind
