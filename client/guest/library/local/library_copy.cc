#include "client/guest/library/local/library_copy.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/plain/files.h"
#include "base/plain/strings.h"
#include "cubind/error.h"

namespace cubind {
namespace {

template <typename T>
bool Read(int fd, uint64_t offset, T& value) {
  return pread(fd, &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
}

}  // namespace

LibraryCopy::LibraryCopy(const std::string& original) {
  const UniqueFd from(open(original.c_str(), O_RDONLY | O_CLOEXEC));
  if (from.valid() && Fill(from.get()) && Rename()) return;
  const int error = errno;
  if (fd_ >= 0) close(fd_);
  throw Error(ErrorCode::kFailedPrecondition,
              Concat("cannot copy it into memory: ", std::strerror(error)));
}

LibraryCopy::~LibraryCopy() {
  if (IsOpen()) close(fd_);
}

// The loader knows a library by its path first, and the program may have loaded one by the usual
// spelling of this, from a descriptor that it has since closed.
std::string LibraryCopy::path() const { return Concat("/proc/self/fd/../fd/./", fd_); }

bool LibraryCopy::IsOpen() const {
  struct stat now {};
  return fstat(fd_, &now) == 0 && now.st_dev == identity_.st_dev && now.st_ino == identity_.st_ino;
}

bool LibraryCopy::Fill(int original) {
  struct stat info {};
  rlimit limit{};
  if (fstat(original, &info) != 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0) return false;
  // A write past that limit would end the program.
  if (limit.rlim_cur < static_cast<rlim_t>(info.st_size)) {
    errno = EFBIG;
    return false;
  }
  const int made = memfd_create("cubind compiler", MFD_CLOEXEC);
  if (made < 0) return false;
  // Not a standard stream, to which a program that has closed its own would write.
  fd_ = fcntl(made, F_DUPFD_CLOEXEC, 3);
  close(made);
  for (off_t copied = 0; copied < info.st_size;) {
    if (TEMP_FAILURE_RETRY(sendfile(fd_, original, &copied, info.st_size - copied)) <= 0) {
      return false;
    }
  }
  return fstat(fd_, &identity_) == 0;
}

// Drops the first letter of the SONAME, or else the program would be given the copy when it asks
// for the library by name.
bool LibraryCopy::Rename() const {
  errno = ENOEXEC;
  Elf64_Ehdr header{};
  if (!Read(fd_, 0, header)) return false;
  Elf64_Phdr segment{};
  for (uint64_t i = 0; segment.p_type != PT_DYNAMIC; ++i) {
    if (i == header.e_phnum || !Read(fd_, header.e_phoff + i * sizeof segment, segment)) {
      return false;
    }
  }
  Elf64_Dyn tag{};
  for (uint64_t at = segment.p_offset; Read(fd_, at, tag); at += sizeof tag) {
    if (tag.d_tag == DT_NULL) return true;
    if (tag.d_tag != DT_SONAME) continue;
    ++tag.d_un.d_val;
    return pwrite(fd_, &tag, sizeof tag, static_cast<off_t>(at)) == sizeof tag;
  }
  return false;
}

}  // namespace cubind
