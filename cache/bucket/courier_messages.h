#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What a daemon and its courier, the program that talks to a bucket, say to each other. The daemon
// passes sockets over the courier's standard input. On each it sends one ObjectRequest at a time.
// The courier sends an empty frame for each 256 KiB that move, and then an ObjectReply. Hanging up
// cancels the request.
namespace cubind {

struct ObjectRequest {
  std::string method;
  std::string key;
  std::string_view body;
  // If not empty, the header of a conditional write.
  std::string condition;
  std::string condition_value;
};

struct ObjectReply {
  // HTTP's, or one of these two.
  static constexpr int32_t kNoAnswer = 0;
  static constexpr int32_t kUnusable = 1;

  int32_t status = kNoAnswer;
  // S3's code for an error, or without an HTTP status, the cause in words. It holds no secret.
  std::string error;
  // What the user should hear, though the courier has made up for it.
  std::string remark;
  std::string etag;
  // Since the object was written, by the store's own clock.
  int64_t age_seconds = 0;
  std::string body;
};

}  // namespace cubind
