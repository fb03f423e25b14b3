#include "base/os/parked_file.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace cubind {
namespace {

struct Message {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace

std::optional<ParkedFile> ParkedFile::Of(const UniqueFd& file) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0) return std::nullopt;
  const UniqueFd sender(ends[0]);
  ParkedFile parked{UniqueFd(ends[1])};
  Message message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = file.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (sendmsg(sender.get(), &message.header, MSG_DONTWAIT) != 1) return std::nullopt;
  // Not every sandbox's kernel hands a file to one who only peeks.
  if (!parked.Borrow().valid() || !parked.Borrow().valid()) return std::nullopt;
  return parked;
}

UniqueFd ParkedFile::Borrow() const {
  Message message;
  if (recvmsg(socket_.get(), &message.header, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) {
    return {};
  }
  int fd = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header)) {
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  } else {
    errno = EMFILE;
  }
  return UniqueFd(fd);
}

}  // namespace cubind
