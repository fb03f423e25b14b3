#include "tests/support/compiler_calls.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

namespace cubind::test {
namespace {

using Strings = std::vector<std::string>;

// Both libraries return 0 for success, and take only integers and pointers.
class Library {
 public:
  explicit Library(const Strings& files) {
    for (const std::string& file : files) dlopen(file.c_str(), RTLD_NOW);
    handle_ = dlopen(files.at(0).c_str(), RTLD_NOW);
    if (handle_ == nullptr) throw std::runtime_error("cannot load " + files.at(0));
  }

  template <typename... Arguments>
  bool Call(const std::string& name, Arguments... arguments) const {
    void* function = dlsym(handle_, name.c_str());
    // The first releases of nvJitLink have only the versioned names.
    if (function == nullptr) function = dlsym(handle_, ("__" + name + "_12_0").c_str());
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  std::string GetBytes(const std::string& name, void* object) const {
    size_t size = 0;
    if (!Call(name + "Size", object, &size) || size == 0) return "";
    // Some versions leave the final NUL of a log out of its size.
    std::string data(size + 1, '\0');
    Call(name, object, data.data());
    data.resize(size);
    return data;
  }

  std::string GetText(const std::string& name, void* object) const {
    const std::string text = GetBytes(name, object);
    return text.substr(0, text.find('\0'));
  }

 private:
  void* handle_ = nullptr;
};

std::vector<const char*> Pointers(const Strings& words, size_t first = 0) {
  std::vector<const char*> pointers;
  for (size_t i = first; i < words.size(); ++i) pointers.push_back(words[i].c_str());
  return pointers;
}

DirectResult CallNvrtc(const Library& nvrtc, const CompilerCall& call) {
  void* program = nullptr;
  nvrtc.Call("nvrtcCreateProgram", &program, call.texts.at(0).c_str(), call.names.at(0).c_str(),
             static_cast<int>(call.names.size() - 1), Pointers(call.texts, 1).data(),
             Pointers(call.names, 1).data());
  for (const std::string& expression : call.name_expressions) {
    nvrtc.Call("nvrtcAddNameExpression", program, expression.c_str());
  }
  DirectResult result;
  result.succeeded =
      nvrtc.Call("nvrtcCompileProgram", program, static_cast<int>(call.options.size()),
                 Pointers(call.options).data());
  result.log = nvrtc.GetText("nvrtcGetProgramLog", program);
  result.whole_log = nvrtc.GetBytes("nvrtcGetProgramLog", program);
  if (result.succeeded) {
    result.cubin = nvrtc.GetBytes("nvrtcGetCUBIN", program);
    result.ptx = nvrtc.GetText("nvrtcGetPTX", program);
    result.ltoir = nvrtc.GetBytes("nvrtcGetLTOIR", program);
    for (const std::string& expression : call.name_expressions) {
      const char* name = "";
      nvrtc.Call("nvrtcGetLoweredName", program, expression.c_str(), &name);
      result.lowered_names[expression] = name;
    }
  }
  nvrtc.Call("nvrtcDestroyProgram", &program);
  return result;
}

DirectResult CallNvJitLink(const Library& nvjitlink, const CompilerCall& call) {
  void* link = nullptr;
  DirectResult result;
  result.succeeded =
      nvjitlink.Call("nvJitLinkCreate", &link, static_cast<uint32_t>(call.options.size()),
                     Pointers(call.options).data());
  if (!result.succeeded) return result;
  for (size_t i = 0; i < call.texts.size(); ++i) {
    result.succeeded &=
        nvjitlink.Call("nvJitLinkAddData", link, std::stoi(call.input_types.at(i)),
                       call.texts[i].c_str(), call.texts[i].size(), call.names.at(i).c_str());
  }
  result.succeeded = result.succeeded && nvjitlink.Call("nvJitLinkComplete", link);
  result.log = nvjitlink.GetText("nvJitLinkGetErrorLog", link);
  result.whole_log = nvjitlink.GetBytes("nvJitLinkGetInfoLog", link);
  if (result.succeeded && std::ranges::count(call.options, "-ptx") > 0) {
    result.ptx = nvjitlink.GetText("nvJitLinkGetLinkedPtx", link);
  } else if (result.succeeded) {
    result.cubin = nvjitlink.GetBytes("nvJitLinkGetLinkedCubin", link);
  }
  nvjitlink.Call("nvJitLinkDestroy", &link);
  return result;
}

// Each string follows its length and a colon.
std::string Join(const Strings& strings) {
  std::string bytes;
  for (const std::string& text : strings) bytes += std::to_string(text.size()) + ":" + text;
  return bytes;
}

Strings Split(const std::string& bytes) {
  Strings strings;
  std::istringstream stream(bytes);
  for (std::streamsize size = 0; stream >> size;) {
    stream.ignore().read(strings.emplace_back(size, '\0').data(), size);
  }
  return strings;
}

}  // namespace

DirectResult MakeCall(const CompilerCall& call) {
  setenv("CUDA_CACHE_DISABLE", "1", 0);
  const Library library(call.libraries);
  return call.input_types.empty() ? CallNvrtc(library, call) : CallNvJitLink(library, call);
}

std::string Pack(const CompilerCall& call) {
  return Join({Join(call.libraries), Join(call.options), Join(call.names), Join(call.texts),
               Join(call.name_expressions), Join(call.input_types)});
}

CompilerCall UnpackCall(const std::string& bytes) {
  const Strings lists = Split(bytes);
  return {Split(lists.at(0)), Split(lists.at(1)), Split(lists.at(2)),
          Split(lists.at(3)), Split(lists.at(4)), Split(lists.at(5))};
}

std::string Pack(const DirectResult& result) {
  Strings names;
  for (const auto& [expression, name] : result.lowered_names) {
    names.insert(names.end(), {expression, name});
  }
  return Join({result.succeeded ? "yes" : "no", result.log, result.whole_log, result.cubin,
               result.ptx, result.ltoir, Join(names)});
}

DirectResult UnpackResult(const std::string& bytes) {
  const Strings fields = Split(bytes);
  DirectResult result{fields.at(0) == "yes", fields.at(1), fields.at(2),
                      fields.at(3),          fields.at(4), fields.at(5)};
  const Strings names = Split(fields.at(6));
  for (size_t i = 0; i < names.size(); i += 2) result.lowered_names[names[i]] = names.at(i + 1);
  return result;
}

}  // namespace cubind::test
