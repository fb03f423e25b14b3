#include "client/guest/shim/link.h"

#include <nvJitLink.h>

#include <utility>

#include "base/plain/strings.h"
#include "client/guest/shim/ask_agent.h"
#include "client/guest/shim/output.h"
#include "client/wire/tally.h"

namespace cubind::shim {

Link::Link(RealFunction create, void* handle, std::vector<std::string> options)
    : create_(std::move(create)), handle_(handle), options_(std::move(options)) {}

int Link::Add(std::optional<CallItem> input, const std::function<int(void*)>& add) {
  if (state_ != State::kOpen || !input) {
    CatchUp(input ? kUnusualCall : "input that cannot be copied");
    return add(handle_);
  }
  if (input->type == NVJITLINK_INPUT_PTX) {
    reply_ = Ask(CompilerCall::Kind::kAssemble, {*input});
    if (reply_.kind == CompilerReply::Kind::kDeclined) {
      CatchUp("");
      return add(handle_);
    }
  } else if (added_ == inputs_.size()) {
    const int status = add(handle_);
    if (status != kSuccess) {
      CatchUp(kCodeError);
      return status;
    }
    ++added_;
  } else if (!WithSpareHandle([&](void* spare) { return add(spare) == kSuccess; })) {
    CatchUp(kCodeError);
    return add(handle_);
  }
  inputs_.push_back(*std::move(input));
  return kSuccess;
}

int Link::Complete(const RealFunction& real) {
  if (state_ != State::kOpen) {
    CatchUp(kUnusualCall);
    return real(handle_);
  }
  // For a lone PTX, the answer to kAssemble can be the whole link.
  if (inputs_.size() != 1 || reply_.cubin.empty()) {
    reply_ = Ask(CompilerCall::Kind::kLink, {inputs_.begin(), inputs_.end()});
  }
  if (reply_.kind == CompilerReply::Kind::kDeclined ||
      (reply_.kind == CompilerReply::Kind::kServedToVerify && !MatchesRealLink())) {
    CatchUp("");
    return real(handle_);
  }
  state_ = State::kServed;
  return kSuccess;
}

void Link::CatchUp(std::string_view reason) {
  const State state = std::exchange(state_, State::kReal);
  if (state == State::kReal) return;
  if (!reason.empty()) ReportPassed(kLinkerTool, reason);
  for (; added_ < inputs_.size(); ++added_) AddCopy(handle_, inputs_[added_]);
  if (state == State::kServed) Function("Complete")(handle_);
}

RealFunction Link::Function(std::string_view verb) const {
  constexpr std::string_view kCreate = "Create";
  std::string name = create_.name;
  name.replace(name.find(kCreate), kCreate.size(), verb);
  return {create_.library->Find(name)};
}

int Link::AddCopy(void* handle, const CallItem& input) const {
  return Function("AddData")(handle, input.type, input.data.data(), input.data.size(),
                             input.name.c_str());
}

bool Link::WithSpareHandle(const std::function<bool(void*)>& use) const {
  const std::vector<char*> options = CStrings(options_);
  void* spare = nullptr;
  const bool result =
      create_(&spare, static_cast<uint32_t>(options_.size()), options.data()) == kSuccess &&
      use(spare);
  if (spare != nullptr) Function("Destroy")(&spare);
  return result;
}

CompilerReply Link::Ask(CompilerCall::Kind kind, std::vector<CallItem> inputs) const {
  return AskAgent({.kind = kind, .options = options_, .items = std::move(inputs)},
                  *create_.library);
}

bool Link::MatchesRealLink() const {
  const bool is_ptx = reply_.cubin.empty();
  const std::string getter = is_ptx ? "GetLinkedPtx" : "GetLinkedCubin";
  std::deque<CallItem> inputs = inputs_;
  std::string name = "the link of";
  // A difference may come of the link, or of any input that is not the library's own.
  std::vector<std::string> suspects = {reply_.receipt};
  for (CallItem& input : inputs) {
    if (const RealLtoIr* real = real_ltoir.Find(input.data); real && real->code != input.data) {
      input.data = real->code;
      suspects.push_back(real->receipt);
    }
    name += " " + input.name;
  }
  std::string output;
  WithSpareHandle([&](void* spare) {
    for (const CallItem& input : inputs) {
      if (AddCopy(spare, input) != kSuccess) return false;
    }
    if (Function("Complete")(spare) != kSuccess) return false;
    output = ReadOutput(Function(getter + "Size"), Function(getter), spare);
    return true;
  });
  return IsSameCode(name, is_ptx ? reply_.ptx : reply_.cubin, output, std::move(suspects));
}

}  // namespace cubind::shim
