#include "tests/support/direct.h"

#include <map>
#include <mutex>
#include <stdexcept>

#include "base/cuda/library_identity.h"
#include "base/cuda/toolchain_layout.h"
#include "base/os/install_paths.h"
#include "base/plain/fragment_kind.h"

namespace cubind::test {
namespace {

const ToolchainLayout& LayoutOf(const std::string& toolkit) {
  static auto& layouts = *new std::map<std::string, ToolchainLayout>();
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!layouts.contains(toolkit)) layouts[toolkit] = FindToolchains(toolkit).value().at(0);
  return layouts[toolkit];
}

// As nvJitLinkInputType numbers them.
int InputTypeOf(const std::string& data) {
  const std::map<FragmentKind, int> types = {
      {FragmentKind::kCubin, 1},  {FragmentKind::kPtx, 2},    {FragmentKind::kLtoIr, 3},
      {FragmentKind::kFatbin, 4}, {FragmentKind::kObject, 5}, {FragmentKind::kLibrary, 6}};
  return types.at(KindOfFragment(data));
}

CompilerCall CallFor(const DirectSource& source, const std::string& toolkit) {
  CompilerCall call{.libraries = FilesOfLibrary(LayoutOf(toolkit).nvrtc),
                    .options = source.options,
                    .names = {source.name},
                    .texts = {source.text},
                    .name_expressions = source.name_expressions};
  for (const auto& [name, text] : source.headers) {
    call.names.push_back(name);
    call.texts.push_back(text);
  }
  return call;
}

DirectResult AskOracle(const CompilerCall& call, Variables environment = {},
                       std::string folder = "") {
  const Finished oracle = Execute({{FindInstalledFile("tests/oracle").value()},
                                   std::move(environment),
                                   std::move(folder),
                                   Pack(call)});
  if (oracle.code != 0) {
    throw std::runtime_error("the oracle ended with " + std::to_string(oracle.code) + ": " +
                             oracle.err);
  }
  return UnpackResult(oracle.out);
}

}  // namespace

DirectResult CompileDirectly(const DirectSource& source, const std::string& toolkit) {
  return AskOracle(CallFor(source, toolkit), source.environment, source.folder);
}

DirectResult CompileInThisProcess(const DirectSource& source) {
  return MakeCall(CallFor(source, Toolkit()));
}

DirectResult LinkDirectly(const Words& inputs, Words options, const std::string& toolkit) {
  CompilerCall call{.libraries = {LayoutOf(toolkit).nvjitlink}, .options = std::move(options)};
  for (const std::string& input : inputs) {
    call.names.emplace_back("input");
    call.texts.push_back(KindOfFragment(input) == FragmentKind::kPtx ? input + '\0' : input);
    call.input_types.push_back(std::to_string(InputTypeOf(input)));
  }
  return AskOracle(call);
}

Words ToolkitIncludes(const std::string& toolkit) {
  Words options;
  for (const std::string& folder : LayoutOf(toolkit).include_folders)
    options.push_back("-I" + folder);
  return options;
}

}  // namespace cubind::test
