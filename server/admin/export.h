#pragma once

#include "absl/status/statusor.h"
#include "cache/pack/pack_writer.h"
#include "server/request/service.h"

namespace cubind {

// The Export RPC of cubind.proto. The pack goes to `sink`, and the response has the counts.
absl::StatusOr<v1::ExportResponse> ExportPack(Service& service, Layers& layers,
                                              const v1::ExportRequest& request,
                                              PackWriter::Sink sink);

}  // namespace cubind
