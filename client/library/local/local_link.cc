#include <elf.h>
#include <nvJitLink.h>

#include <cstdio>
#include <cstring>
#include <map>

#include "base/plain/encoding.h"
#include "base/plain/fragment_kind.h"
#include "client/library/local/imports.h"
#include "client/library/local/local_job.h"
#include "client/library/local/local_options.h"
#include "client/library/local/local_toolkit.h"

namespace cubind {
namespace {

constexpr std::string_view kFatbinMagic("\x50\xed\x55\xba\x01\x00", 6);
constexpr char kNoCache[] = "-no-cache";

thread_local std::string* complaints = nullptr;

// Standard error is the only place where nvJitLink reports a symbol that is defined twice. It gets
// a stream of its own, which passes on what it says to other callers.
void ListenToLinker(void* library) {
  const auto write = [](void* /*cookie*/, const char* data, size_t size) {
    if (complaints == nullptr) return static_cast<ssize_t>(std::fwrite(data, 1, size, stderr));
    complaints->append(data, size);
    return static_cast<ssize_t>(size);
  };
  static FILE* stream = fopencookie(nullptr, "w", {.write = write});
  if (stream == nullptr) throw std::bad_alloc();
  setvbuf(stream, nullptr, _IONBF, 0);
  ReplaceImports(library, {{"stderr", static_cast<const void*>(&stream)}});
}

// 0 where the bytes have ended.
template <typename T>
T ValueAt(std::string_view bytes, uint64_t offset) {
  T value{};
  if (offset <= bytes.size() && bytes.size() - offset >= sizeof value) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

// Whether the fatbins among these bytes have an image of that kind that is not too new.
bool HasImage(std::string_view bytes, uint16_t kind, const TargetName& target) {
  for (size_t at = bytes.find(kFatbinMagic); at != std::string_view::npos;
       at = bytes.find(kFatbinMagic, at + 1)) {
    const std::string_view fatbin = bytes.substr(at);
    const uint64_t start = std::min<uint64_t>(ValueAt<uint16_t>(fatbin, 6), fatbin.size());
    for (std::string_view rest = fatbin.substr(start, ValueAt<uint64_t>(fatbin, 8));
         !rest.empty();) {
      if (ValueAt<uint16_t>(rest, 0) == kind && ValueAt<int32_t>(rest, 28) <= target.number)
        return true;
      const uint64_t size = ValueAt<uint32_t>(rest, 4) + ValueAt<uint64_t>(rest, 8);
      if (size == 0 || size > rest.size()) break;
      rest.remove_prefix(size);
    }
  }
  return false;
}

// A library does not decide about LTO while it has machine code too.
bool WantsLto(std::string_view input, const TargetName& target) {
  constexpr uint16_t kCubinImage = 2;
  constexpr uint16_t kLtoIrImage = 8;
  const FragmentKind kind = KindOfFragment(input);
  if (kind == FragmentKind::kLibrary && HasImage(input, kCubinImage, target)) return false;
  return kind == FragmentKind::kLtoIr || HasImage(input, kLtoIrImage, target);
}

// nvJitLink reads past the end of what has been cut short.
bool IsWhole(std::string_view input, FragmentKind kind) {
  const auto fits = [&](uint64_t offset, uint64_t size) {
    return offset > 0 && offset <= input.size() && size <= input.size() - offset;
  };
  if (kind == FragmentKind::kFatbin) {
    return input.size() > 16 && fits(ValueAt<uint16_t>(input, 6), ValueAt<uint64_t>(input, 8));
  }
  if (kind != FragmentKind::kCubin && kind != FragmentKind::kObject) return true;
  const auto header = ValueAt<Elf64_Ehdr>(input, 0);
  return fits(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize) &&
         (header.e_phnum == 0 ||
          fits(header.e_phoff, uint64_t{header.e_phnum} * header.e_phentsize));
}

nvJitLinkInputType TypeOrThrow(const std::string& label, std::string_view input) {
  const std::map<FragmentKind, nvJitLinkInputType> types = {
      {FragmentKind::kPtx, NVJITLINK_INPUT_PTX},
      {FragmentKind::kLtoIr, NVJITLINK_INPUT_LTOIR},
      {FragmentKind::kCubin, NVJITLINK_INPUT_CUBIN},
      {FragmentKind::kFatbin, NVJITLINK_INPUT_FATBIN},
      {FragmentKind::kObject, NVJITLINK_INPUT_OBJECT},
      {FragmentKind::kLibrary, NVJITLINK_INPUT_LIBRARY}};
  const auto type = types.find(KindOfFragment(input));
  if (type != types.end() && IsWhole(input, type->first)) return type->second;
  throw Error(ErrorCode::kInvalidArgument,
              label +
                  " is damaged, or is not LTO-IR, PTX, a cubin, a fatbin, a host object or a "
                  "static library");
}

class NvJitLinkRun {
 public:
  explicit NvJitLinkRun(const std::string& path) : library_(path, ListenToLinker) {
    complaints = &said_;
  }
  NvJitLinkRun(const NvJitLinkRun&) = delete;
  ~NvJitLinkRun() {
    // 12.0 and 12.4 crash on destroying a handle whose options they refused.
    if (has_started_) destroy_(&handle_);
    complaints = nullptr;
  }

  // May be called again if it fails.
  bool Start(const std::vector<std::string>& options) {
    said_.clear();
    handle_ = nullptr;
    return has_started_ =
               library_.Find<int(nvJitLinkHandle*, uint32_t, const char**)>("nvJitLinkCreate")(
                   &handle_, options.size(), PointersTo(options).data()) == 0;
  }

  // nvJitLink keeps the pointer to the name.
  bool Add(nvJitLinkInputType type, const std::string& input, const std::string& name) {
    const bool needs_nul = type == NVJITLINK_INPUT_PTX && input.back() != '\0';
    return library_
               .Find<int(nvJitLinkHandle, nvJitLinkInputType, const void*, size_t, const char*)>(
                   "nvJitLinkAddData")(handle_, type, input.c_str(),
                                       input.size() + (needs_nul ? 1 : 0), name.c_str()) == 0;
  }

  bool Complete() {
    return library_.Find<int(nvJitLinkHandle)>("nvJitLinkComplete")(handle_) == 0 &&
           Errors().find("error   :") == std::string::npos &&
           Errors().find("fatal   :") == std::string::npos;
  }

  std::string Errors() const {
    std::string log = said_;
    for (const char* severity : {"@E@", "@W@", "@I@", "@O@"}) {
      for (size_t at = 0; (at = log.find(severity, at)) != std::string::npos;) log.erase(at, 3);
    }
    return log + Fetch("nvJitLinkGetErrorLog", true);
  }

  std::string Fetch(const std::string& name, bool is_text) const {
    return handle_ != nullptr ? library_.Fetch(name, handle_, is_text) : "";
  }

 private:
  const ToolLibrary library_;
  int (*destroy_)(nvJitLinkHandle*) = library_.Find<int(nvJitLinkHandle*)>("nvJitLinkDestroy");
  nvJitLinkHandle handle_ = nullptr;
  bool has_started_ = false;
  std::string said_;
};

}  // namespace

Built LinkLocally(const LinkWork& link, std::vector<std::string> inputs, const LocalJob& job) {
  const LocalOptions options(link.options);
  options.CheckTarget(job.target);
  const bool to_ptx = job.format == Format::kPtx || job.target.is_virtual || options.Has({"ptx"});
  Built built{.target = job.target.Text(), .format = to_ptx ? Format::kPtx : Format::kCubin};
  std::vector<std::string> words = options.words;
  words.insert(words.begin(), "-arch=" + built.target);
  const auto wants_lto = [&](const std::string& input) { return WantsLto(input, job.target); };
  if (link.allows_lto && !options.Has({"lto"}) &&
      (to_ptx || std::ranges::any_of(inputs, wants_lto))) {
    words.emplace_back("-lto");
  }
  if (to_ptx && !options.Has({"ptx"})) words.emplace_back("-ptx");

  NvJitLinkRun run(job.toolkit.nvjitlink);
  // Older releases lack this option.
  words.emplace_back(kNoCache);
  if (!run.Start(words) && !run.Start({words.begin(), words.end() - 1})) {
    throw Error(ErrorCode::kInvalidArgument, "nvJitLink refused its options: " + run.Errors());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string label = Concat("fragment ", i + 1, " (", link.fragments[i].name, ")");
    const nvJitLinkInputType type = TypeOrThrow(label, inputs[i]);
    inputs[i].erase(0, ByteOrderMarkSize(inputs[i]));
    if (type == NVJITLINK_INPUT_CUBIN && ValueAt<Elf64_Ehdr>(inputs[i], 0).e_type != ET_REL) {
      built.log = Concat("error: ", label,
                         " is not relocatable, and would be dropped; build it with -rdc=true\n");
      return built;
    }
    if (!run.Add(type, inputs[i], link.fragments[i].name)) {
      built.log = Concat("error: nvJitLink refused ", label, "\n", run.Errors());
      return built;
    }
  }
  built.succeeded = run.Complete();
  built.log = run.Errors();
  if (!built.succeeded) return built;
  built.log += run.Fetch("nvJitLinkGetInfoLog", true);
  built.data = run.Fetch(to_ptx ? "nvJitLinkGetLinkedPtx" : "nvJitLinkGetLinkedCubin", to_ptx);
  if (built.data.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "with these options, the link gives no code of that format");
  }
  return built;
}

}  // namespace cubind
