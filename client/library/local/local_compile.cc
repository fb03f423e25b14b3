#include <nvrtc.h>

#include <algorithm>
#include <climits>

#include "base/plain/encoding.h"
#include "client/library/local/local_job.h"
#include "client/library/local/local_options.h"
#include "client/library/local/local_toolkit.h"
#include "client/library/whole_file.h"

#define CUBIND_NVRTC(function) nvrtc_.Find<decltype(function)>(#function)

namespace cubind {
namespace {

[[noreturn]] void ThrowUtf16(const std::string& name) {
  throw Error(ErrorCode::kInvalidArgument, name + " is UTF-16 text; save it as UTF-8");
}

std::string TextOf(const std::string& name, const Content& content) {
  if (IsUtf16(content.data())) ThrowUtf16(name);
  return std::string(content.data().substr(ByteOrderMarkSize(content.data())));
}

class NvrtcProgram {
 public:
  NvrtcProgram(const ToolLibrary& nvrtc, const SourceWork& source) : nvrtc_(nvrtc) {
    std::vector<std::string> names;
    std::vector<std::string> texts;
    for (const auto& [name, content] : source.headers) {
      names.push_back(name);
      texts.push_back(TextOf(name, content));
    }
    result_ = CUBIND_NVRTC(nvrtcCreateProgram)(&program_, TextOf(source.name, source.text).c_str(),
                                               source.name.empty() ? nullptr : source.name.c_str(),
                                               static_cast<int>(names.size()),
                                               PointersTo(texts).data(), PointersTo(names).data());
    for (const std::string& expression : source.name_expressions) {
      if (result_ != NVRTC_SUCCESS) break;
      result_ = CUBIND_NVRTC(nvrtcAddNameExpression)(program_, expression.c_str());
    }
  }
  NvrtcProgram(const NvrtcProgram&) = delete;
  ~NvrtcProgram() { destroy_(&program_); }

  nvrtcResult Compile(const std::vector<std::string>& options) {
    if (result_ != NVRTC_SUCCESS) return result_;
    return result_ = CUBIND_NVRTC(nvrtcCompileProgram)(program_, static_cast<int>(options.size()),
                                                       PointersTo(options).data());
  }

  std::string Log() const {
    const std::string log = nvrtc_.Fetch("nvrtcGetProgramLog", program_, true);
    return log.empty() && result_ != NVRTC_SUCCESS ? CUBIND_NVRTC(nvrtcGetErrorString)(result_)
                                                   : log;
  }

  std::string Output(Format format) const {
    if (format == Format::kPtx) return nvrtc_.Fetch("nvrtcGetPTX", program_, true);
    return nvrtc_.Fetch(format == Format::kLtoIr ? "nvrtcGetLTOIR" : "nvrtcGetCUBIN", program_,
                        false);
  }

  // Null if it names nothing.
  const char* SymbolOf(const std::string& expression) const {
    const char* symbol = nullptr;
    const nvrtcResult result =
        CUBIND_NVRTC(nvrtcGetLoweredName)(program_, expression.c_str(), &symbol);
    return result == NVRTC_SUCCESS ? symbol : nullptr;
  }

 private:
  const ToolLibrary& nvrtc_;
  decltype(&nvrtcDestroyProgram) destroy_ = CUBIND_NVRTC(nvrtcDestroyProgram);
  nvrtcProgram program_ = nullptr;
  nvrtcResult result_ = NVRTC_SUCCESS;
};

// Two toolkits' headers must not be mixed.
bool NamesOtherToolkit(const LocalOptions& options, const LocalJob& job, const WatchedDisk& disk) {
  const auto marker_in = [&](const std::string& folder) {
    return ReadWholeFile(disk.Anchored(folder) + "/cuda_runtime_api.h");
  };
  return std::ranges::any_of(options.include_folders, [&](const std::string& folder) {
    const std::optional<std::string> marker = marker_in(folder);
    return marker && std::ranges::count(job.toolkit.include_folders, marker, marker_in) == 0;
  });
}

// Options that older releases refuse, and that a compile can do without. The first keeps NVRTC from
// starting the driver and storing there, the second keeps the process id out of the code.
std::vector<std::string> ExtrasFor(const SourceWork& source, const LocalOptions& options) {
  if (options.Has({"frandom-seed"})) return {"--no-cache"};
  return {"--no-cache",
          Concat("-frandom-seed=",
                 (HashOf(source) ^ std::hash<std::string>()(source.name)) % INT_MAX + 1)};
}

void Collect(const NvrtcProgram& program, const SourceWork& source, Built& built) {
  for (const std::string& expression : source.name_expressions) {
    const char* symbol = program.SymbolOf(expression);
    if (symbol == nullptr) {
      built.log +=
          Concat("error: the name expression '", expression, "' names no kernel or variable\n");
      return;
    }
    built.lowered_names.push_back({expression, symbol});
  }
  built.data = program.Output(built.format);
  if (built.data.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                Concat("with these options, ", source.name, " gives no code of that format"));
  }
  built.succeeded = true;
}

Built Run(const SourceWork& source, const std::vector<std::string>& words,
          std::vector<std::string> extras, const ToolLibrary& nvrtc, Built built) {
  while (true) {
    std::vector<std::string> all = extras;
    all.insert(all.end(), words.begin(), words.end());
    NvrtcProgram program(nvrtc, source);
    const nvrtcResult result = program.Compile(all);
    built.log = program.Log();
    if (result == NVRTC_SUCCESS) Collect(program, source, built);
    if (result == NVRTC_SUCCESS || result == NVRTC_ERROR_COMPILATION) return built;
    const auto is_refused = [&](const std::string& extra) {
      return built.log.find(extra.substr(0, extra.find('='))) != std::string::npos;
    };
    if (result == NVRTC_ERROR_INVALID_OPTION && std::erase_if(extras, is_refused) > 0) continue;
    const bool is_callers = result == NVRTC_ERROR_INVALID_OPTION ||
                            result == NVRTC_ERROR_INVALID_INPUT ||
                            result == NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
    throw Error(
        is_callers ? ErrorCode::kInvalidArgument : ErrorCode::kInternal,
        Concat("cannot compile ", source.name, " for ", built.target, ": ", Trimmed(built.log)));
  }
}

}  // namespace

LocalResult CompileLocally(const SourceWork& source, const LocalJob& job) {
  const LocalOptions options(source.options);
  options.CheckTarget(job.target);
  if (options.Has({"pch", "pch-dir", "create-pch", "use-pch"})) {
    throw Error(ErrorCode::kInvalidArgument,
                "--pch and its like are refused: NVRTC would not notice a header that changed");
  }
  const bool has_lto = options.Has({"dlto", "dlink-time-opt"});
  const Format usual = job.target.is_virtual ? Format::kPtx : Format::kCubin;
  Built built{.target = job.target.Text(), .format = job.format};
  if (built.format == Format::kDefault) built.format = has_lto ? Format::kLtoIr : usual;

  const ToolLibrary nvrtc(job.toolkit.nvrtc, WatchedDisk::Attach);
  WatchedDisk disk(source, job.working_directory, job.toolkit.include_folders);
  std::vector<std::string> words = options.words;
  words.push_back("--gpu-architecture=" + built.target);
  if (built.format == Format::kLtoIr && !has_lto) words.emplace_back("-dlto");
  if (!NamesOtherToolkit(options, job, disk)) {
    for (const std::string& folder : job.toolkit.include_folders) {
      words.push_back("--include-path=" + folder);
    }
  }
  built = Run(source, words, ExtrasFor(source, options), nvrtc, std::move(built));
  if (!disk.utf16_file().empty()) ThrowUtf16(disk.utf16_file());

  LocalResult result{std::move(built), disk.TakeSightings(), disk.was_asked()};
  const bool has_only_fixed_headers =
      !source.fixed_folders.empty() && disk.read_only_fixed_files() &&
      std::ranges::all_of(options.include_folders,
                          [&](const auto& path) { return disk.IsFixed(path); });
  result.built.may_change =
      !result.was_watched || (!result.sightings.empty() && !has_only_fixed_headers);
  return result;
}

}  // namespace cubind
