#include "base/os/parked_file.h"

#include <sys/socket.h>

#include <cerrno>

#include "base/plain/frame_socket.h"

namespace cubind {

std::optional<ParkedFile> ParkedFile::Of(const UniqueFd& file) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0) return std::nullopt;
  const UniqueFd sender(ends[0]);
  ParkedFile parked{UniqueFd(ends[1])};
  char byte = 0;
  iovec part{&byte, 1};
  if (SendWithDescriptor(sender.get(), {&part, 1}, file.get(), MSG_DONTWAIT) != 1) {
    return std::nullopt;
  }
  // Not every sandbox's kernel hands a file to one who only peeks.
  if (!parked.Borrow().valid() || !parked.Borrow().valid()) return std::nullopt;
  return parked;
}

UniqueFd ParkedFile::Borrow() const {
  char byte = 0;
  UniqueFd file;
  const ssize_t count =
      ReceiveWithDescriptor(socket_.get(), {&byte, 1}, file, MSG_PEEK | MSG_DONTWAIT);
  if (count >= 0 && !file.valid()) errno = EMFILE;
  return file;
}

}  // namespace cubind
