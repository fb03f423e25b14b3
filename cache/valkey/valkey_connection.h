#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/os/file.h"
#include "cache/valkey/valkey_url.h"

struct redisReader;

namespace cubind {

// How to reach a Valkey server. The files are read for each new connection, so they may change.
struct ValkeyOptions {
  ValkeyUrl url;
  std::string password_file;
  std::string ca_file;  // The system's authorities, if empty.
  std::string cert_file;
  std::string key_file;
};

using ValkeyCommand = std::vector<std::string>;

struct ValkeyReply {
  bool is_error = false;
  std::string text;
  int64_t number = 0;
};

// One connection. hiredis writes and parses the protocol, but the socket is OpenSSL's, because
// hiredis has no TLS before 1.0. The process must ignore SIGPIPE.
class ValkeyConnection {
 public:
  // How long the server may keep silent.
  static constexpr absl::Duration kTimeout = absl::Seconds(1);

  // Fails with INVALID_ARGUMENT if a file is missing or wrong.
  static absl::Status CheckFiles(const ValkeyOptions& options);
  // Connects to one address of the host, and logs in. NOT_FOUND says that nothing listens there.
  static absl::StatusOr<std::unique_ptr<ValkeyConnection>> Open(const ValkeyOptions& options,
                                                                const std::string& ip);

  // Sends the commands at once, and returns a reply to each. After a failure, which is
  // DEADLINE_EXCEEDED if the server was too slow, the connection is of no more use.
  absl::StatusOr<std::vector<ValkeyReply>> Run(absl::Span<const ValkeyCommand> commands);

 private:
  ValkeyConnection();
  absl::Status Connect(const std::string& ip, int port);
  absl::Status StartTls(const ValkeyOptions& options);
  absl::Status LogIn(const ValkeyOptions& options);
  absl::Status Send(const ValkeyCommand& command);
  absl::StatusOr<ValkeyReply> Receive();

  UniqueFd socket_;
  std::unique_ptr<BIO, void (*)(BIO*)> stream_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
};

}  // namespace cubind
