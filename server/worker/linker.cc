#include "server/worker/linker.h"

#include <cxxabi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/cuda/options.h"
#include "base/plain/fragment_kind.h"
#include "base/text.h"
#include "server/worker/channel.h"
#include "server/worker/link_inputs.h"
#include "server/worker/shared_library.h"

namespace cubind::worker {
namespace {

// As NVRTC's --no-cache.
constexpr char kNoCache[] = "-no-cache";
constexpr char kTrialPtx[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry trial() { ret; }\n";

// Collects what is written to standard error, the only place where nvJitLink reports a symbol
// that is defined twice.
class StandardErrorCapture {
 public:
  StandardErrorCapture() : file_(memfd_create("stderr", MFD_CLOEXEC)), saved_(dup(STDERR_FILENO)) {
    is_active_ = saved_.valid() && dup2(file_.get(), STDERR_FILENO) >= 0;
  }
  ~StandardErrorCapture() { dup2(saved_.get(), STDERR_FILENO); }

  bool is_active() const { return is_active_; }

  std::string Text() const {
    std::fflush(stderr);
    std::string text(std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0), '\0');
    text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), 0), 0));
    // These mark the severity.
    return absl::StrReplaceAll(text, {{"@E@", ""}, {"@W@", ""}, {"@I@", ""}, {"@O@", ""}});
  }

 private:
  UniqueFd file_;
  UniqueFd saved_;
  bool is_active_ = false;
};

nvJitLinkInputType InputTypeOf(absl::string_view input) {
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
std::string DemangledNames(absl::string_view log) {
  std::string notes;
  for (const std::string& name : std::set<std::string>(absl::StrSplit(log, '\''))) {
    if (!absl::StartsWith(name, "_Z")) continue;
    const std::unique_ptr<char, decltype(&std::free)> plain(
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
    if (plain) absl::StrAppend(&notes, "note: '", name, "' is ", plain.get(), "\n");
  }
  return notes;
}

// Which targets and releases go together differs between releases, so nvJitLink decides.
std::string ExplainRefusal(const std::string& built_for, const Arch& target, int version) {
  const std::string release =
      version == 0 ? "" : absl::StrCat(" ", version / 1000, ".", version % 1000 / 10);
  return absl::StrCat(built_for.empty() ? "" : ", which was built for ", built_for,
                      "; this link is for ", target.Name(), " with nvJitLink", release,
                      ", and needs sound code for that target from no newer release");
}

}  // namespace

absl::StatusOr<Linker> Linker::Load(const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(void* library, OpenLibrary(path));
  Linker linker;
  CUBIND_RETURN_IF_ERROR(linker.BindFunctions(library));
  nvJitLinkResult (*get_version)(unsigned*, unsigned*) = nullptr;
  unsigned major = 0;
  unsigned minor = 0;
  if (Bind(library, "nvJitLinkVersion", get_version).ok()) get_version(&major, &minor);
  linker.version_ = static_cast<int>(major * 1000 + minor * 10);

  const auto trial = [&](const std::vector<std::string>& options) {
    return linker.Run(options, {kTrialPtx}, false, [](size_t) { return ""; });
  };
  linker.takes_no_cache_ = trial({"-arch=sm_90", kNoCache}).succeeded();
  if (linker.takes_no_cache_) return linker;
  const Product product = trial({"-arch=sm_90"});
  if (product.succeeded()) return linker;
  return absl::FailedPreconditionError("a trial link failed: " + product.done.log());
}

absl::Status Linker::BindFunctions(void* library) {
  absl::Status status;
  const auto bind = [&](const std::string& name, auto*& function) {
    // The first releases have only the versioned names.
    if (!Bind(library, name, function).ok())
      status.Update(Bind(library, "__" + name + "_12_0", function));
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
  return status;
}

Product Linker::Link(const Job& job, std::vector<std::string> inputs) const {
  const absl::StatusOr<Arch> target = Arch::Parse(job.target());
  const absl::StatusOr<InputSurvey> survey =
      target.ok() ? SurveyInputs(inputs, *target) : target.status();
  if (!survey.ok())
    return Product::Failure(Done::BAD_INPUT, std::string(survey.status().message()));
  if (!survey->dropped.empty()) return Product::Failure(Done::CODE_ERROR, survey->dropped);

  std::vector<std::string> options(job.options().begin(), job.options().end());
  const std::vector<Option> given = LinkOptionsOf(job);
  options.insert(options.begin(), "-arch=" + job.target());
  if (takes_no_cache_) options.emplace_back(kNoCache);
  const bool to_ptx = job.link().to_ptx();
  if (job.link().lto() == v1::LTO_UNSPECIFIED && (survey->wants_lto || to_ptx) &&
      !HasOption(given, Option::Kind::kLto)) {
    options.emplace_back("-lto");
  }
  if (to_ptx && !HasOption(given, Option::Kind::kLinkToPtx)) options.emplace_back("-ptx");
  for (std::string& input : inputs) {
    if (job.link().lto() != v1::LTO_AS_OPTIONS && KindOfFragment(input) == FragmentKind::kPtx) {
      input.erase(0, input.size() - WithoutByteOrderMark(input).size());
    }
  }

  Product product = Run(options, inputs, to_ptx, [&](size_t input) {
    return ExplainRefusal(survey->built_for[input], *target, version_);
  });
  if (product.done.verdict() == Done::CODE_ERROR) {
    const std::string& log = product.done.log();
    product.done.set_log(absl::StrCat(survey->misfits, log, DemangledNames(log)));
  }
  return product;
}

Product Linker::Run(const std::vector<std::string>& options, const std::vector<std::string>& inputs,
                    bool to_ptx, const std::function<std::string(size_t)>& explain_refusal) const {
  const StandardErrorCapture capture;
  if (!capture.is_active()) return Product::Failure(Done::FAULT, "cannot capture standard error");
  // nvJitLink keeps the pointers to these, and reads them when it writes its log.
  std::vector<std::string> names(inputs.size());
  nvJitLinkHandle handle = nullptr;
  nvJitLinkResult result = create_(&handle, options.size(), CStrings(options).data());
  const absl::Cleanup destroy = [&] {
    if (handle != nullptr) destroy_(&handle);
  };
  const auto errors = [&] {
    return capture.Text() +
           (handle != nullptr ? FetchLog(handle, error_log_size_, error_log_) : "");
  };
  if (result != NVJITLINK_SUCCESS) {
    return Product::Failure(Done::BAD_INPUT, "nvJitLink refused its options: " + errors());
  }

  for (size_t i = 0; i < inputs.size(); ++i) {
    const nvJitLinkInputType type = InputTypeOf(inputs[i]);
    const bool needs_nul = type == NVJITLINK_INPUT_PTX && inputs[i].back() != '\0';
    const std::string& name = names[i] = FragmentPlaceholder(i);
    if (add_(handle, type, inputs[i].c_str(), inputs[i].size() + (needs_nul ? 1 : 0),
             name.c_str()) != NVJITLINK_SUCCESS) {
      // Its own words for code that does not fit say nothing more.
      const std::string log = absl::StrReplaceAll(
          errors(),
          {{"ERROR 2: bad input:" + name + "\n", ""}, {"ERROR 4: bad input:" + name + "\n", ""}});
      return Product::Failure(Done::CODE_ERROR,
                              absl::StrCat("error: nvJitLink refused fragment ", i + 1, " (", name,
                                           ")", explain_refusal(i), "\n", log));
    }
  }
  result = complete_(handle);
  const std::string log = errors();
  if (result != NVJITLINK_SUCCESS || absl::StrContains(log, "error   :") ||
      absl::StrContains(log, "fatal   :")) {
    return Product::Failure(Done::CODE_ERROR, log.empty() ? "error: the link failed\n" : log);
  }
  Product product;
  product.done.set_log(log + FetchLog(handle, info_log_size_, info_log_));
  if (to_ptx) {
    product.AddOutput(v1::FORMAT_PTX, FetchText(handle, ptx_size_, ptx_));
  } else {
    product.AddOutput(v1::FORMAT_CUBIN, FetchBytes(handle, cubin_size_, cubin_));
  }
  return product;
}

}  // namespace cubind::worker
