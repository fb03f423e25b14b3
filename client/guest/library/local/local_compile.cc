#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <climits>
#include <ctime>

#include "base/plain/encoding.h"
#include "base/plain/files.h"
#include "base/plain/strings.h"
#include "base/plain/tool_outputs.h"
#include "client/guest/library/local/fresh_library.h"
#include "client/guest/library/local/imports.h"
#include "client/guest/library/local/local_job.h"
#include "client/guest/library/local/local_options.h"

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
  NvrtcProgram(const FreshLibrary& nvrtc, const SourceWork& source) : nvrtc_(nvrtc) {
    std::vector<std::string> names;
    std::vector<std::string> texts;
    for (const auto& [name, content] : source.headers) {
      names.push_back(name);
      texts.push_back(TextOf(name, content));
    }
    result_ = CUBIND_NVRTC(nvrtcCreateProgram)(&program_, TextOf(source.name, source.text).c_str(),
                                               source.name.empty() ? nullptr : source.name.c_str(),
                                               static_cast<int>(names.size()),
                                               CStrings(texts).data(), CStrings(names).data());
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
                                                       CStrings(options).data());
  }

  std::string Log() const {
    const std::string log =
        FetchLog(program_, CUBIND_NVRTC(nvrtcGetProgramLogSize), CUBIND_NVRTC(nvrtcGetProgramLog));
    return log.empty() && result_ != NVRTC_SUCCESS ? CUBIND_NVRTC(nvrtcGetErrorString)(result_)
                                                   : log;
  }

  std::string Output(Format format) const {
    if (format == Format::kPtx) {
      return FetchText(program_, CUBIND_NVRTC(nvrtcGetPTXSize), CUBIND_NVRTC(nvrtcGetPTX));
    }
    if (format == Format::kLtoIr) {
      return FetchBytes(program_, CUBIND_NVRTC(nvrtcGetLTOIRSize), CUBIND_NVRTC(nvrtcGetLTOIR));
    }
    return FetchBytes(program_, CUBIND_NVRTC(nvrtcGetCUBINSize), CUBIND_NVRTC(nvrtcGetCUBIN));
  }

  // Null if it names nothing.
  const char* SymbolOf(const std::string& expression) const {
    const char* symbol = nullptr;
    const nvrtcResult result =
        CUBIND_NVRTC(nvrtcGetLoweredName)(program_, expression.c_str(), &symbol);
    return result == NVRTC_SUCCESS ? symbol : nullptr;
  }

 private:
  const FreshLibrary& nvrtc_;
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

bool OwnTextsMentionClock(const SourceWork& source) {
  const auto in_header = [](const NamedContent& header) {
    return MentionsClock(header.content.data());
  };
  return MentionsClock(source.text.data()) || MentionsClock(Join(source.options, " ")) ||
         std::ranges::any_of(source.headers, in_header);
}

// As ctime, whose one buffer the program's threads share.
char* TrueTime(const time_t* now) {
  thread_local std::array<char, 32> text{};
  return ctime_r(now, text.data());
}

// It differs from any true time in every place.
char* OtherTime(const time_t* /*now*/) {
  static char text[] = "Xxx Xxx xx xx:xx:xx xxxx\n";
  return text;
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
          std::vector<std::string> extras, const FreshLibrary& nvrtc, Built built) {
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
  Built blank{.target = job.target.Text(), .format = job.format};
  if (blank.format == Format::kDefault) blank.format = has_lto ? Format::kLtoIr : usual;

  WatchedDisk disk(source, job.working_directory, job.toolkit.include_folders);
  std::vector<std::string> words = options.words;
  words.push_back("--gpu-architecture=" + blank.target);
  if (blank.format == Format::kLtoIr && !has_lto) words.emplace_back("-dlto");
  if (!NamesOtherToolkit(options, job, disk)) {
    for (const std::string& folder : job.toolkit.include_folders) {
      words.push_back("--include-path=" + folder);
    }
  }
  const auto compile = [&](char* (*clock)(const time_t*)) {
    const FreshLibrary nvrtc(job.toolkit.nvrtc);
    WatchedDisk::Attach(nvrtc.handle());
    ReplaceImports(nvrtc.handle(), {{"ctime", reinterpret_cast<const void*>(clock)}});
    return Run(source, words, ExtrasFor(source, options), nvrtc, blank);
  };
  Built built = compile(TrueTime);
  if (!disk.utf16_file().empty()) ThrowUtf16(disk.utf16_file());

  const bool has_only_fixed_headers =
      !source.fixed_folders.empty() && disk.read_only_fixed_files() &&
      std::ranges::all_of(options.include_folders,
                          [&](const auto& path) { return disk.IsFixed(path); });
  // NVRTC does not tell whether it expanded such a macro, but a compile at another time does.
  const bool holds_time = built.succeeded && (disk.met_clock() || OwnTextsMentionClock(source)) &&
                          compile(OtherTime).data != built.data;
  const bool is_repeatable = disk.was_asked() && !holds_time;
  built.may_change = !is_repeatable || (disk.looked_at_own_files() && !has_only_fixed_headers);
  return {std::move(built), disk.TakeSightings(), is_repeatable};
}

}  // namespace cubind
