#pragma once

#include <cerrno>
#include <cstdio>
#include <optional>
#include <string>

namespace cubind {

// Nothing if it cannot be read, and errno says why.
inline std::optional<std::string> ReadWholeFile(const std::string& path) {
  FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return std::nullopt;
  std::string data;
  char buffer[1 << 14];
  while (std::feof(file) == 0 && std::ferror(file) == 0) {
    data.append(buffer, std::fread(buffer, 1, sizeof buffer, file));
  }
  const int error = std::ferror(file) != 0 ? errno : 0;
  std::fclose(file);
  if (error == 0) return data;
  errno = error;
  return std::nullopt;
}

}  // namespace cubind
