// Loading gRPC takes a third of a command that hits, and such a command makes no RPC.

#include "base/status.h"
#include "cli/module.h"
#include "client/service/grpc/rpc_channel.h"

namespace cubind {

absl::StatusOr<RpcChannel::Opener> RpcChannel::FindOpener() {
  static const auto& found = *new auto(cli::LoadFromModule("libcubind-grpc.so", "kCubindGrpc"));
  CUBIND_RETURN_IF_ERROR(found.status());
  return *static_cast<const Opener*>(*found);
}

}  // namespace cubind
