#include "client/agent/programs/library_digest.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "base/bytes.h"
#include "base/os/file.h"
#include "base/plain/files.h"

namespace cubind::agent {

bool IsSharedLibrary(absl::string_view path) {
  return absl::EndsWith(path, ".so") || absl::StrContains(FileNameOf(path), ".so.");
}

std::optional<Digest> DigestOfLargeLibrary(const std::string& path) {
  constexpr off_t kLarge = off_t{16} << 20;
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info {};
  if (fstat(file.get(), &info) != 0 || info.st_size < kLarge) return std::nullopt;
  Hasher hasher;
  hasher.Number(info.st_size);
  bool is_whole = true;
  const auto take = [&](uint64_t offset, uint64_t size) {
    std::string piece(std::min<uint64_t>(size, info.st_size), '\0');
    is_whole &= pread(file.get(), piece.data(), piece.size(), static_cast<off_t>(offset)) ==
                static_cast<ssize_t>(size);
    hasher.Field("piece", piece);
    return piece;
  };
  const std::string start = take(0, sizeof(Elf64_Ehdr));
  const Elf64_Ehdr header = ReadAt<Elf64_Ehdr>(start, 0).value_or(Elf64_Ehdr());
  if (!start.starts_with(ELFMAG) || header.e_type != ET_DYN) return std::nullopt;

  const std::string sections = take(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  bool has_build_id = false;
  for (size_t at = 0; const auto section = ReadAt<Elf64_Shdr>(sections, at);
       at += sizeof *section) {
    const uint32_t type = section->sh_type;
    if ((section->sh_flags & SHF_ALLOC) == 0 || type == SHT_PROGBITS || type == SHT_NOBITS ||
        type == SHT_RELA || type >= SHT_LOPROC) {
      continue;
    }
    const std::string data = take(section->sh_offset, section->sh_size);
    has_build_id |= type == SHT_NOTE &&
                    ReadAt<Elf64_Nhdr>(data, 0).value_or(Elf64_Nhdr()).n_type == NT_GNU_BUILD_ID;
  }
  return is_whole && has_build_id ? std::optional(hasher.Finish()) : std::nullopt;
}

}  // namespace cubind::agent
