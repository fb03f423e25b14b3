#include "cubind/program.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/plain/files.h"
#include "base/plain/fragment_kind.h"
#include "base/plain/memory_folders.h"
#include "base/plain/strings.h"
#include "client/guest/library/access.h"
#include "client/guest/library/standard_headers.h"
#include "cubind/error.h"

namespace cubind {
namespace {

// Copies `impl` first if another value shares it.
template <typename Kind, typename Impl>
Kind& ToChange(std::shared_ptr<Impl>& impl) {
  if (impl.use_count() > 1) impl = std::make_shared<Impl>(*impl);
  return std::get<Kind>(impl->work);
}

std::string ReadOrThrow(const std::string& path) {
  if (std::optional<std::string> data = ReadWholeFile(path)) return *std::move(data);
  throw Error(ErrorCode::kNotFound, Concat("cannot read ", path, ": ", std::strerror(errno)));
}

FragmentWork WorkOfBytes(const std::string& name, std::string bytes, bool is_file) {
  const Content content(std::move(bytes));
  if (!IsSourceFragment(name, content.data())) return {name, content};
  return {name, SourceWork{.name = name, .text = content, .is_file = is_file}};
}

void AddMemoryFolder(SourceWork& source, std::string_view name, const Content& archive) {
  const std::string path = MemoryFolders::PathOf(name);
  const auto known = std::ranges::find(source.memory_folders, path, &NamedContent::name);
  if (known != source.memory_folders.end()) {
    if (known->content == archive) return;
    throw Error(ErrorCode::kInvalidArgument,
                Concat("two different folders of headers have the name ", name));
  }
  source.memory_folders.push_back({path, archive});
  source.fixed_folders.push_back(path);
  source.options.push_back("--include-path=" + path);
}

}  // namespace

// A Program shares these with the value that it was made of.
struct Source::Impl : Access::ProgramImpl {};
struct Link::Impl : Access::ProgramImpl {};

struct Fragment::Impl {
  explicit Impl(FragmentWork given) : work(std::move(given)) {}

  FragmentWork work;
};

Source::Source(std::string name, std::string text) : impl_(std::make_shared<Impl>()) {
  impl_->work = SourceWork{.name = std::move(name), .text = Content(std::move(text))};
}

Source Source::FromFile(const std::string& path) {
  Source source(path, ReadOrThrow(path));
  ToChange<SourceWork>(source.impl_).is_file = true;
  return source;
}

Source& Source::Option(std::string option) {
  ToChange<SourceWork>(impl_).options.push_back(std::move(option));
  return *this;
}

Source& Source::Define(const std::string& name, const std::string& value) {
  return Option(Concat("-D", name, "=", value));
}

Source& Source::IncludeFolder(const std::string& path) { return Option("--include-path=" + path); }

Source& Source::FixedIncludeFolder(const std::string& path) {
  ToChange<SourceWork>(impl_).fixed_folders.push_back(path);
  return IncludeFolder(path);
}

Source& Source::IncludeFolder(const EmbeddedHeaders& headers) {
  AddMemoryFolder(ToChange<SourceWork>(impl_), headers.name,
                  Content({headers.archive, headers.size}, headers.digest));
  return *this;
}

Source& Source::StandardHeaders() {
  AddMemoryFolder(ToChange<SourceWork>(impl_), "std", StandardHeadersArchive());
  return *this;
}

Source& Source::Header(std::string name, std::string text) {
  ToChange<SourceWork>(impl_).headers.push_back({std::move(name), Content(std::move(text))});
  return *this;
}

Source& Source::NameExpression(std::string expression) {
  ToChange<SourceWork>(impl_).name_expressions.push_back(std::move(expression));
  return *this;
}

Fragment::Fragment(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Fragment::Fragment(const Source& source) {
  const auto& work = std::get<SourceWork>(Access::ImplOf(source)->work);
  impl_ = std::make_shared<Impl>(FragmentWork{work.name, work});
}

Fragment::Fragment(const EmbeddedFragment& embedded) {
  const std::string_view data(reinterpret_cast<const char*>(embedded.data), embedded.size);
  impl_ = std::make_shared<Impl>(FragmentWork{embedded.name, Content(data, embedded.digest)});
}

Fragment::Fragment(const Binary& binary) {
  FragmentWork work{"a binary for " + binary.target(), Content(binary.data())};
  for (const auto& [expression, symbol] : binary.lowered_names()) {
    work.lowered_names.push_back({expression, symbol});
  }
  impl_ = std::make_shared<Impl>(std::move(work));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is released.
Fragment Fragment::FromBytes(std::string name, std::string bytes) {
  return Fragment(std::make_shared<Impl>(WorkOfBytes(name, std::move(bytes), /*is_file=*/false)));
}

Fragment Fragment::FromFile(const std::string& path) {
  return Fragment(std::make_shared<Impl>(WorkOfBytes(path, ReadOrThrow(path), /*is_file=*/true)));
}

Link::Link(std::initializer_list<Fragment> fragments) : impl_(std::make_shared<Impl>()) {
  impl_->work.emplace<LinkWork>().fragments.reserve(fragments.size());
  for (const Fragment& fragment : fragments) Add(fragment);
}

Link::Link(const std::vector<Fragment>& fragments) : Link() {
  for (const Fragment& fragment : fragments) Add(fragment);
}

Link& Link::Add(const Fragment& fragment) {
  ToChange<LinkWork>(impl_).fragments.push_back(Access::ImplOf(fragment)->work);
  return *this;
}

Link& Link::Option(std::string option) {
  ToChange<LinkWork>(impl_).options.push_back(std::move(option));
  return *this;
}

Link& Link::WithoutLto() {
  ToChange<LinkWork>(impl_).allows_lto = false;
  return *this;
}

Program::Program(const Source& source) : impl_(Access::ImplOf(source)) {}

Program::Program(const Link& link) : impl_(Access::ImplOf(link)) {}

}  // namespace cubind
