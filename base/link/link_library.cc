#include "base/link/link_library.h"

#include <cxxabi.h>
#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <set>

#include "base/link/link_inputs.h"
#include "base/plain/encoding.h"
#include "base/plain/fragment_kind.h"
#include "base/plain/option_words.h"
#include "base/plain/strings.h"
#include "base/plain/tool_outputs.h"

namespace cubind::linking {
namespace {

using Verdict = Linked::Verdict;

// Without it, nvJitLink starts the driver for its cache. Older releases refuse it.
constexpr char kNoCache[] = "-no-cache";

std::string Without(std::string text, std::initializer_list<std::string> parts) {
  for (const std::string& part : parts) {
    for (size_t at = 0; (at = text.find(part, at)) != std::string::npos;) {
      text.erase(at, part.size());
    }
  }
  return text;
}

nvJitLinkInputType InputTypeOf(std::string_view input) {
  switch (KindOfFragment(input)) {
    case FragmentKind::kPtx:
      return NVJITLINK_INPUT_PTX;
    case FragmentKind::kLtoIr:
      return NVJITLINK_INPUT_LTOIR;
    case FragmentKind::kCubin:
      return NVJITLINK_INPUT_CUBIN;
    case FragmentKind::kFatbin:
      return NVJITLINK_INPUT_FATBIN;
    case FragmentKind::kObject:
      return NVJITLINK_INPUT_OBJECT;
    case FragmentKind::kLibrary:
      return NVJITLINK_INPUT_LIBRARY;
    default:
      return NVJITLINK_INPUT_NONE;
  }
}

// A line for each mangled name that the log quotes.
std::string DemangledNames(std::string_view log) {
  const std::vector<std::string_view> pieces = Pieces(log, "'");
  std::string notes;
  for (const std::string& name : std::set<std::string>(pieces.begin(), pieces.end())) {
    if (!name.starts_with("_Z")) continue;
    const std::unique_ptr<char, decltype(&std::free)> plain(
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
    if (plain) notes += Concat("note: '", name, "' is ", plain.get(), "\n");
  }
  return notes;
}

// Which targets and releases go together differs between releases, so nvJitLink decides.
std::string ExplainRefusal(const std::string& built_for, const TargetName& target, int version) {
  const std::string release =
      version == 0 ? "" : Concat(" ", version / 1000, ".", version % 1000 / 10);
  return Concat(built_for.empty() ? "" : ", which was built for ", built_for, "; this link is for ",
                target.Text(), " with nvJitLink", release,
                ", and needs sound code for that target from no newer release");
}

}  // namespace

LinkLibrary::LinkLibrary(void* library) {
  const auto bind = [&]<typename Signature>(const char* name, Signature*& function) {
    void* address = dlsym(library, name);
    // The first releases have only the versioned names.
    if (address == nullptr) address = dlsym(library, Concat("__", name, "_12_0").c_str());
    if (address == nullptr) {
      problem_ = Concat("the library has no ", name, "; cubind needs CUDA 12 or newer");
    }
    function = reinterpret_cast<Signature*>(address);
  };
  bind("nvJitLinkCreate", create_);
  bind("nvJitLinkDestroy", destroy_);
  bind("nvJitLinkAddData", add_);
  bind("nvJitLinkComplete", complete_);
  bind("nvJitLinkGetLinkedCubinSize", cubin_size_);
  bind("nvJitLinkGetLinkedCubin", cubin_);
  bind("nvJitLinkGetLinkedPtxSize", ptx_size_);
  bind("nvJitLinkGetLinkedPtx", ptx_);
  bind("nvJitLinkGetErrorLogSize", error_log_size_);
  bind("nvJitLinkGetErrorLog", error_log_);
  bind("nvJitLinkGetInfoLogSize", info_log_size_);
  bind("nvJitLinkGetInfoLog", info_log_);
  if (void* get_version = dlsym(library, "nvJitLinkVersion")) {
    unsigned major = 0;
    unsigned minor = 0;
    reinterpret_cast<nvJitLinkResult (*)(unsigned*, unsigned*)>(get_version)(&major, &minor);
    version_ = static_cast<int>(major * 1000 + minor * 10);
  }
}

Linked LinkLibrary::Link(LinkOrder order, const TakeComplaints& take_complaints) const {
  const InputSurvey survey = SurveyInputs(order.inputs, order.names, order.target);
  if (!survey.unreadable.empty()) return {Verdict::kBadInput, survey.unreadable};
  if (!survey.dropped.empty()) return {Verdict::kCodeError, survey.dropped};

  std::vector<std::string>& options = order.options;
  if (order.may_add_lto && (survey.wants_lto || order.to_ptx) &&
      std::ranges::none_of(options, AsksLinkerForLto)) {
    options.emplace_back("-lto");
  }
  if (order.to_ptx && std::ranges::none_of(options, AsksLinkerForPtx)) options.emplace_back("-ptx");
  options.insert(options.begin(), {"-arch=" + order.target.Text(), kNoCache});
  for (std::string& input : order.inputs) {
    if (order.drops_byte_order_marks) input.erase(0, ByteOrderMarkSize(input));
  }

  Linked linked = Run(order, survey.built_for, take_complaints);
  if (linked.verdict == Verdict::kCodeError) {
    linked.log = Concat(survey.misfits, linked.log, DemangledNames(linked.log));
  }
  return linked;
}

Linked LinkLibrary::Run(const LinkOrder& order, const std::vector<std::string>& built_for,
                        const TakeComplaints& take_complaints) const {
  nvJitLinkHandle handle = nullptr;
  const auto errors = [&] {
    // These mark the severity.
    return Without(take_complaints(), {"@E@", "@W@", "@I@", "@O@"}) +
           (handle != nullptr ? FetchLog(handle, error_log_size_, error_log_) : "");
  };
  std::vector<char*> options = CStrings(order.options);
  const auto create = [&] {
    take_complaints();
    // 12.0 and 12.4 crash on destroying a handle whose options they refused.
    handle = nullptr;
    return create_(&handle, options.size() - 1, const_cast<const char**>(options.data())) ==
           NVJITLINK_SUCCESS;
  };
  if (!create()) {
    options.erase(options.begin() + 1);
    if (!create()) return {Verdict::kBadInput, "nvJitLink refused its options: " + errors()};
  }
  const std::unique_ptr<nvJitLinkHandle, decltype(destroy_)> owner(&handle, destroy_);

  for (size_t i = 0; i < order.inputs.size(); ++i) {
    const std::string& input = order.inputs[i];
    // nvJitLink keeps the pointer to this, and reads it when it writes its log.
    const std::string& name = order.names[i];
    const nvJitLinkInputType type = InputTypeOf(input);
    const size_t size =
        input.size() + (type == NVJITLINK_INPUT_PTX && input.back() != '\0' ? 1 : 0);
    if (add_(handle, type, input.c_str(), size, name.c_str()) == NVJITLINK_SUCCESS) continue;
    // Its own words for code that does not fit say nothing more.
    const std::string log = Without(
        errors(), {"ERROR 2: bad input:" + name + "\n", "ERROR 4: bad input:" + name + "\n"});
    return {Verdict::kCodeError,
            Concat("error: nvJitLink refused fragment ", i + 1, " (", name, ")",
                   ExplainRefusal(built_for[i], order.target, version_), "\n", log)};
  }
  const nvJitLinkResult result = complete_(handle);
  const std::string log = errors();
  if (result != NVJITLINK_SUCCESS || log.find("error   :") != std::string::npos ||
      log.find("fatal   :") != std::string::npos) {
    return {Verdict::kCodeError, log.empty() ? "error: the link failed\n" : log};
  }
  return {
      Verdict::kSucceeded, log + FetchLog(handle, info_log_size_, info_log_),
      order.to_ptx ? FetchText(handle, ptx_size_, ptx_) : FetchBytes(handle, cubin_size_, cubin_)};
}

}  // namespace cubind::linking
