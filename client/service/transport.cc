#include "client/service/transport.h"

#include <unistd.h>

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/os/cache_folder.h"
#include "base/os/file.h"
#include "base/plain/environment.h"
#include "client/service/named_program.h"
#include "client/service/notices.h"

namespace cubind {
namespace {

constexpr size_t kChunkSize = size_t{1} << 20;

// The same for one user's runs on one host. Another host cannot guess it.
std::string OwnerName() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  const std::string folder = Environment("CUBIND_CACHE_DIR");
  return Hasher()
      .Field("boot", ReadFile("/proc/sys/kernel/random/boot_id").value_or(""))
      .Field("host", host)
      .Field("user", absl::StrCat(geteuid()))
      .Field("folder", folder.empty() ? Environment("HOME") : folder)
      .Finish()
      .Hex();
}

absl::Status SendBlobs(const v1::BlobQuestion& question, Responder& responder, RpcStream& stream) {
  v1::BuildClientMessage message;
  size_t room = kChunkSize;
  for (const std::string& digest : question.digests()) {
    CUBIND_ASSIGN_OR_RETURN(const Blob blob, responder.Fetch(digest));
    absl::string_view rest = blob.data();
    do {
      const absl::string_view piece = rest.substr(0, room);
      v1::BlobChunk& chunk = *message.mutable_blobs()->add_chunks();
      chunk.set_blob_size(blob.size());
      chunk.set_data(piece.data(), piece.size());
      rest.remove_prefix(piece.size());
      room -= piece.size();
      if (room > 0) break;
      if (!stream.Write(std::exchange(message, v1::BuildClientMessage()))) return absl::OkStatus();
      room = kChunkSize;
    } while (!rest.empty());
  }
  if (message.has_blobs()) stream.Write(message);
  return absl::OkStatus();
}

absl::Status Answer(const v1::BuildServerMessage& question, Responder& responder,
                    RpcStream& stream) {
  if (question.has_blobs()) return SendBlobs(question.blobs(), responder, stream);
  v1::BuildClientMessage message;
  if (question.has_run()) {
    CUBIND_ASSIGN_OR_RETURN(*message.mutable_deposit(), responder.Work());
  } else if (question.has_files()) {
    CUBIND_ASSIGN_OR_RETURN(*message.mutable_observations(), responder.Observe(question.files()));
  } else {
    return absl::UnimplementedError(
        "the server asked a question of a later version; upgrade this client");
  }
  stream.Write(message);
  return absl::OkStatus();
}

}  // namespace

std::string ClientName() {
  constexpr size_t kMaxCommand = 80;
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  const pid_t process = NamedProgram();
  const std::string line = ReadFile(absl::StrCat("/proc/", process, "/cmdline")).value_or("");
  const std::pair<absl::string_view, absl::string_view> words = absl::StrSplit(line, '\0');
  std::string command(FileNameOf(words.first));
  if (!words.second.empty() && words.second.front() != '-') {
    absl::StrAppend(&command, " ", FileNameOf(words.second));
  }
  return absl::CHexEscape(absl::StrCat(
      host, ":", process, command.empty() ? "" : " (" + command.substr(0, kMaxCommand) + ")"));
}

Transport::Transport(const Endpoint& endpoint, const Settings& settings)
    : spec_{endpoint, settings, ClientName()} {
  // Debian builds Abseil with this debugging aid on, and it takes a twentieth of a hit's time.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

absl::StatusOr<std::unique_ptr<Transport>> Transport::Open(const Endpoint& endpoint,
                                                           const Settings& settings) {
  std::unique_ptr<Transport> transport(new Transport(endpoint, settings));
  transport->spec_.owner = OwnerName();
  CUBIND_RETURN_IF_ERROR(transport->channel().status());
  return transport;
}

absl::StatusOr<std::unique_ptr<Transport>> Transport::OpenOwn(const Address& address,
                                                              const std::string& layers) {
  CUBIND_RETURN_IF_ERROR(Endpoint(address).ListeningSocket().status());
  std::unique_ptr<Transport> own(new Transport(address, Settings()));
  own->spec_.layers = layers;
  own->spec_.hear = [self = own.get()](auto mark, const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) Tell(notice);
    const absl::MutexLock lock(&self->mutex_);
    if (mark) self->mark_ = std::move(mark);
  };
  absl::StatusOr<SocketPath> beside = SocketPath::Open(LookupSocketBeside(address.path));
  if (beside.ok()) own->line_.emplace(*std::move(beside), layers);
  return own;
}

const absl::StatusOr<std::unique_ptr<RpcChannel>>& Transport::channel() {
  absl::call_once(channel_once_, [this] {
    const absl::StatusOr<RpcChannel::Opener> open = RpcChannel::FindOpener();
    channel_ = open.ok() ? (*open)(spec_) : open.status();
  });
  return channel_;
}

absl::Status Transport::AwaitConnection(absl::Duration timeout) {
  return channel().ok() ? (*channel())->AwaitConnection(timeout) : channel().status();
}

std::optional<std::string> Transport::mark() const {
  const absl::MutexLock lock(&mutex_);
  return mark_;
}

absl::Status Transport::Converse(const char* rpc, RpcChannel::Talk talk) {
  return channel().ok() ? (*channel())->Converse(rpc, talk) : channel().status();
}

absl::StatusOr<v1::LookupResponse> Transport::Lookup(const v1::BuildRequest& request) {
  std::optional<LookupLine::Reply> reply = line_ ? line_->Ask(request) : std::nullopt;
  if (reply) spec_.hear(std::move(reply->mark), {});
  absl::StatusOr<v1::LookupResponse> found =
      reply ? std::move(reply->response) : Call<v1::LookupResponse>("Lookup", request);
  if (found.ok() && line_) {
    for (const v1::Result& result : found->response().results()) {
      if (result.origin() == v1::ORIGIN_SHARED_CACHE) NoteSharedTierUsed();
    }
  }
  return found;
}

absl::StatusOr<v1::BuildResponse> Transport::Build(v1::BuildRequest request, Responder& responder) {
  if (line_) NoteSharedTierUsed();
  v1::BuildClientMessage start;
  *start.mutable_start() = std::move(request);
  v1::BuildServerMessage message;
  CUBIND_RETURN_IF_ERROR(Converse("Build", [&](RpcStream& stream) {
    stream.Write(start);
    while (stream.Read(message) && !message.has_response()) {
      CUBIND_RETURN_IF_ERROR(Answer(message, responder, stream));
    }
    return absl::OkStatus();
  }));
  return std::move(*message.mutable_response());
}

}  // namespace cubind
