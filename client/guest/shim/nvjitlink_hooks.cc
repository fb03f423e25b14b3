// nvJitLink as the program sees it. See link.h for how a link is served.

#include <nvJitLink.h>

#include <algorithm>

#include "base/plain/files.h"
#include "client/guest/shim/ask_agent.h"
#include "client/guest/shim/hook.h"
#include "client/guest/shim/link.h"
#include "client/guest/shim/output.h"
#include "client/guest/shim/shared_table.h"

namespace cubind::shim {
namespace {

constexpr size_t kMaxInputSize = size_t{256} << 20;

constinit SharedTable<const void*, Link> links;

std::optional<CallItem> CopyData(uint32_t type, const char* data, size_t size, const char* name) {
  if (data == nullptr || size == 0 || size > kMaxInputSize) return std::nullopt;
  std::string_view bytes(data, size);
  if (type == NVJITLINK_INPUT_PTX) {
    // nvJitLink reads PTX up to its NUL, whatever the size says. Python leaves the NUL uncounted.
    const size_t end = bytes.find('\0');
    if (end == std::string_view::npos && data[size] != '\0') return std::nullopt;
    bytes = {data, std::min(end, size) + 1};
  }
  return CallItem{name == nullptr ? "" : name, std::string(bytes), type};
}

std::optional<CallItem> CopyFile(uint32_t type, const char* path) {
  const auto data = path == nullptr ? std::nullopt : ReadRegularFile(path, kMaxInputSize);
  return data ? CopyData(type, data->c_str(), data->size(), path) : std::nullopt;
}

int Create(const RealFunction& real, void** handle, uint32_t count, const char* const* options) {
  const int status = real(handle, count, options);
  if (status != kSuccess) return status;
  links.Remove(*handle);  // In case its last owner was destroyed behind the shim's back.
  if (options != nullptr && std::find(options, options + count, nullptr) == options + count) {
    links.Add(*handle, Link(real, *handle, {options, options + count}));
  }
  return status;
}

int Destroy(const RealFunction& real, void** handle) {
  if (handle == nullptr) return real(handle);
  // First, since another thread can be given the same address at once.
  const auto removed = links.Remove(*handle);
  return real(handle);
}

int AddData(const RealFunction& real, void* handle, uint32_t type, const char* data, size_t size,
            const char* name) {
  const auto add = [&](void* target) { return real(target, type, data, size, name); };
  Link* link = links.Find(handle);
  return link == nullptr ? add(handle) : link->Add(CopyData(type, data, size, name), add);
}

int AddFile(const RealFunction& real, void* handle, uint32_t type, const char* path) {
  const auto add = [&](void* target) { return real(target, type, path); };
  Link* link = links.Find(handle);
  return link == nullptr ? add(handle) : link->Add(CopyFile(type, path), add);
}

int Complete(const RealFunction& real, void* handle) {
  if (Link* link = links.Find(handle)) return link->Complete(real);
  ReportPassed(kLinkerTool, "unknown handle");
  return real(handle);
}

// Null when the real library is to answer.
const std::string* ServedOutput(void* handle, std::string CompilerReply::*output,
                                const void* destination) {
  const Link* link = links.Find(handle);
  const CompilerReply* reply = link == nullptr ? nullptr : link->served();
  if (reply != nullptr && destination != nullptr && !(reply->*output).empty()) {
    return &(reply->*output);
  }
  HandOverLink(handle);
  return nullptr;
}

// A link is served only if its error log is empty, which the real handle's is too.
const std::string* ServedLog(void* handle, std::string CompilerReply::*log,
                             const void* destination) {
  const Link* link = links.Find(handle);
  const CompilerReply* reply = link == nullptr ? nullptr : link->served();
  if (reply == nullptr || destination == nullptr || (reply->*log).empty()) return nullptr;
  return &(reply->*log);
}

constexpr NamedHook kHooks[] = {
    {"nvJitLinkCreate", Typed<Create>},
    {"nvJitLinkDestroy", Typed<Destroy>},
    {"nvJitLinkAddData", Typed<AddData>},
    {"nvJitLinkAddFile", Typed<AddFile>},
    {"nvJitLinkComplete", Typed<Complete>},
    {"nvJitLinkGetLinkedCubinSize", Typed<GetSize<ServedOutput, &CompilerReply::cubin>>},
    {"nvJitLinkGetLinkedCubin", Typed<Get<ServedOutput, &CompilerReply::cubin>>},
    {"nvJitLinkGetLinkedPtxSize", Typed<GetSize<ServedOutput, &CompilerReply::ptx>>},
    {"nvJitLinkGetLinkedPtx", Typed<Get<ServedOutput, &CompilerReply::ptx>>},
    {"nvJitLinkGetInfoLogSize", Typed<GetSize<ServedLog, &CompilerReply::log>>},
    {"nvJitLinkGetInfoLog", Typed<Get<ServedLog, &CompilerReply::log>>},
    {"nvJitLinkGetErrorLog", nullptr},
    {"nvJitLinkGetErrorLogSize", nullptr},
    {"nvJitLinkVersion", nullptr},
};

}  // namespace

std::span<const NamedHook> NvJitLinkHooks() { return kHooks; }

void HandOverLink(void* handle) {
  if (Link* link = links.Find(handle)) link->CatchUp(kUnusualCall);
}

}  // namespace cubind::shim
