#pragma once

#include <string>

namespace cubind::test {

// A folder that is deleted with this object.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& relative) const { return path_ + "/" + relative; }
  // Writes a file in place, making its folders. Returns its path.
  std::string Write(const std::string& relative, const std::string& content) const;

 private:
  std::string path_;
};

// Throws if the file cannot be read.
std::string Contents(const std::string& path);

}  // namespace cubind::test
