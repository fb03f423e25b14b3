#include "tests/support/direct.h"

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

#include "base/fragment_kind.h"
#include "base/library_identity.h"
#include "server/toolchain_layout.h"

namespace cubind::test {
namespace {

const ToolchainLayout& LayoutOf(const std::string& toolkit) {
  static auto& layouts = *new std::map<std::string, ToolchainLayout>();
  if (!layouts.contains(toolkit)) layouts[toolkit] = FindToolchains(toolkit).value().at(0);
  return layouts[toolkit];
}

// Both libraries return 0 for success, and take only integers and pointers.
class Library {
 public:
  explicit Library(const std::string& path) {
    for (const std::string& file : FilesOfLibrary(path)) dlopen(file.c_str(), RTLD_NOW);
    handle_ = dlopen(path.c_str(), RTLD_NOW);
    if (handle_ == nullptr) throw std::runtime_error("cannot load " + path);
  }

  template <typename... Arguments>
  bool Call(const std::string& name, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name.c_str()))(arguments...) == 0;
  }

  std::string GetBytes(const std::string& name, void* object) const {
    size_t size = 0;
    if (!Call(name + "Size", object, &size) || size == 0) return "";
    std::string data(size, '\0');
    Call(name, object, data.data());
    return data;
  }

  std::string GetText(const std::string& name, void* object) const {
    const std::string text = GetBytes(name, object);
    return text.substr(0, text.find('\0'));
  }

 private:
  void* handle_ = nullptr;
};

std::vector<const char*> Pointers(const Words& words) {
  std::vector<const char*> pointers;
  for (const std::string& word : words) pointers.push_back(word.c_str());
  return pointers;
}

// As nvJitLinkInputType numbers them.
int InputTypeOf(const std::string& data) {
  const std::map<FragmentKind, int> types = {
      {FragmentKind::kCubin, 1},  {FragmentKind::kPtx, 2},    {FragmentKind::kLtoIr, 3},
      {FragmentKind::kFatbin, 4}, {FragmentKind::kObject, 5}, {FragmentKind::kLibrary, 6}};
  return types.at(KindOfFragment(data));
}

}  // namespace

DirectResult CompileDirectly(const DirectSource& source, const std::string& toolkit) {
  setenv("CUDA_CACHE_DISABLE", "1", 0);
  const Library nvrtc(LayoutOf(toolkit).nvrtc);
  Words names;
  Words texts;
  for (const auto& [name, text] : source.headers) {
    names.push_back(name);
    texts.push_back(text);
  }
  void* program = nullptr;
  nvrtc.Call("nvrtcCreateProgram", &program, source.text.c_str(), source.name.c_str(),
             static_cast<int>(names.size()), Pointers(texts).data(), Pointers(names).data());
  for (const std::string& expression : source.name_expressions) {
    nvrtc.Call("nvrtcAddNameExpression", program, expression.c_str());
  }
  DirectResult result;
  result.succeeded =
      nvrtc.Call("nvrtcCompileProgram", program, static_cast<int>(source.options.size()),
                 Pointers(source.options).data());
  result.log = nvrtc.GetText("nvrtcGetProgramLog", program);
  if (result.succeeded) {
    result.cubin = nvrtc.GetBytes("nvrtcGetCUBIN", program);
    result.ptx = nvrtc.GetText("nvrtcGetPTX", program);
    result.ltoir = nvrtc.GetBytes("nvrtcGetLTOIR", program);
    for (const std::string& expression : source.name_expressions) {
      const char* name = "";
      nvrtc.Call("nvrtcGetLoweredName", program, expression.c_str(), &name);
      result.lowered_names[expression] = name;
    }
  }
  nvrtc.Call("nvrtcDestroyProgram", &program);
  return result;
}

DirectResult LinkDirectly(const Words& inputs, Words options, const std::string& toolkit) {
  setenv("CUDA_CACHE_DISABLE", "1", 0);
  const Library nvjitlink(LayoutOf(toolkit).nvjitlink);
  void* link = nullptr;
  DirectResult result;
  result.succeeded = nvjitlink.Call("nvJitLinkCreate", &link, static_cast<uint32_t>(options.size()),
                                    Pointers(options).data());
  if (!result.succeeded) return result;
  for (const std::string& input : inputs) {
    const bool is_text = KindOfFragment(input) == FragmentKind::kPtx;
    result.succeeded &= nvjitlink.Call("nvJitLinkAddData", link, InputTypeOf(input), input.c_str(),
                                       input.size() + (is_text ? 1 : 0), "input");
  }
  result.succeeded = result.succeeded && nvjitlink.Call("nvJitLinkComplete", link);
  result.log = nvjitlink.GetText("nvJitLinkGetErrorLog", link);
  if (result.succeeded && std::ranges::count(options, "-ptx") > 0) {
    result.ptx = nvjitlink.GetText("nvJitLinkGetLinkedPtx", link);
  } else if (result.succeeded) {
    result.cubin = nvjitlink.GetBytes("nvJitLinkGetLinkedCubin", link);
  }
  nvjitlink.Call("nvJitLinkDestroy", &link);
  return result;
}

Words ToolkitIncludes(const std::string& toolkit) {
  Words options;
  for (const std::string& folder : LayoutOf(toolkit).include_folders)
    options.push_back("-I" + folder);
  return options;
}

}  // namespace cubind::test
