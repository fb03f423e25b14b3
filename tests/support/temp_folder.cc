#include "tests/support/temp_folder.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "base/os/file.h"

namespace cubind::test {

TempFolder::TempFolder()
    : path_(std::filesystem::canonical(std::filesystem::temp_directory_path()) /
            "cubind-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::Write(const std::string& relative, const std::string& content) const {
  std::string path = *this / relative;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush)) {
    throw std::runtime_error("cannot write " + path);
  }
  return path;
}

std::string Contents(const std::string& path) {
  absl::StatusOr<std::string> data = ReadFile(path);
  if (!data.ok()) throw std::runtime_error(std::string(data.status().message()));
  return *std::move(data);
}

}  // namespace cubind::test
