#include "cache/local/large_values.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/os/file.h"
#include "base/status.h"

namespace cubind {

void LargeValues::Sweep(const std::function<bool(Table, const Digest&)>& is_known) {
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder_, error), end; !error && file != end;
       file.increment(error)) {
    const std::string name = file->path().filename();
    const auto table = static_cast<Table>(name[0]);
    const Digest key = Digest::FromBytes(absl::HexStringToBytes(name.substr(1))).value_or(Digest());
    if (file->path() != PathOf(table, key) || !is_known(table, key)) unlink(file->path().c_str());
  }
}

absl::StatusOr<std::string> LargeValues::Read(Table table, const Digest& key) const {
  absl::StatusOr<std::string> value = ReadFile(PathOf(table, key));
  if (value.ok() || absl::IsNotFound(value.status())) return value;
  return absl::UnavailableError(value.status().message());
}

absl::Status LargeValues::Write(const Record& record) {
  CUBIND_RETURN_IF_ERROR(MakePrivateFolder(folder_));
  return WriteFile(PathOf(record.table, record.key), record.value);
}

void LargeValues::Remove(Table table, const Digest& key) { unlink(PathOf(table, key).c_str()); }

std::string LargeValues::PathOf(Table table, const Digest& key) const {
  return absl::StrCat(folder_, "/", std::string(1, static_cast<char>(table)), key.Hex());
}

}  // namespace cubind
