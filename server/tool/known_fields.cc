#include "server/tool/known_fields.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>

namespace cubind {
namespace {

template <typename Message>
bool HasNoOtherField(const Message& message) {
  return Message::GetReflection()->GetUnknownFields(message).empty();
}

bool IsKnownSource(const v1::Source& source) {
  return HasNoOtherField(source) && HasNoOtherField(source.text()) &&
         std::ranges::all_of(source.headers(), [](const v1::Header& header) {
           return HasNoOtherField(header) && HasNoOtherField(header.text());
         });
}

bool IsKnownFragment(const v1::Fragment& fragment) {
  return HasNoOtherField(fragment) && HasNoOtherField(fragment.code()) &&
         IsKnownSource(fragment.source());
}

template <typename Request>
bool IsKnownRequest(const Request& request) {
  return HasNoOtherField(request) && HasNoOtherField(request.toolchain()) &&
         v1::Format_IsValid(request.format());
}

absl::Status RefuseUnless(bool is_known) {
  if (is_known) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the request has a field or value of a later version; upgrade the server, or restart your "
      "own daemon with `cubind stop`");
}

}  // namespace

absl::Status CheckAllIsKnown(const v1::CompileRequest& request) {
  return RefuseUnless(IsKnownRequest(request) && IsKnownSource(request.source()));
}

absl::Status CheckAllIsKnown(const v1::LinkRequest& request) {
  return RefuseUnless(IsKnownRequest(request) && v1::Lto_IsValid(request.lto()) &&
                      std::ranges::all_of(request.fragments(), IsKnownFragment));
}

absl::Status CheckAllIsKnown(const v1::DepositRequest& request) {
  return RefuseUnless(HasNoOtherField(request));
}

}  // namespace cubind
