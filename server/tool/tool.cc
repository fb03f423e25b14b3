#include "server/tool/tool.h"

#include <algorithm>

#include "server/tool/deposited.h"
#include "server/tool/nvjitlink.h"
#include "server/tool/nvrtc.h"

namespace cubind {
namespace {

template <typename Predicate>
const Tool* FindTool(Predicate fits) {
  const absl::Span<const Tool* const> tools = Tool::All();
  const auto found = std::ranges::find_if(tools, fits);
  return found == tools.end() ? nullptr : *found;
}

}  // namespace

absl::Span<const Tool* const> Tool::All() {
  static const Tool* const tools[] = {&NvrtcTool(), &NvJitLinkTool(), &DepositedTool()};
  return tools;
}

const Tool* Tool::For(const v1::BuildRequest& request) {
  return FindTool([&](const Tool* tool) { return tool->Takes(request); });
}

Digest Tool::InputKeyOf(const records::Task& task) const {
  const std::vector<Input> inputs = InputsOf(task);
  const std::string first = inputs.empty() ? "" : inputs.front().digest;
  return Hasher().Field("history", kind()).Field("input", first).Finish();
}

std::vector<Digest> Tool::HistoryKeysOf(const records::Task& task) const {
  return {HistoryKeyOf(task), InputKeyOf(task)};
}

const Tool* Tool::Of(const records::Task& task) {
  return FindTool([&](const Tool* tool) { return tool->Owns(task); });
}

}  // namespace cubind
