#include "cubind/program.h"

#include <variant>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/fragment_kind.h"
#include "client/build_spec.h"
#include "client/library/access.h"
#include "client/library/errors.h"

namespace cubind {
namespace {

// Copies `impl` first if another value shares it.
template <typename Impl>
auto& SpecToChange(std::shared_ptr<Impl>& impl) {
  if (impl.use_count() > 1) impl = std::make_shared<Impl>(*impl);
  return impl->spec;
}

FragmentSpec SpecOfBytes(std::string name, std::string bytes, bool is_file) {
  Blob blob(std::move(bytes));
  if (!IsSourceFragment(name, blob.data())) return {std::move(name), blob};
  return {name, SourceSpec{.name = name, .text = blob, .is_file = is_file}};
}

}  // namespace

struct Source::Impl {
  SourceSpec spec;
};

struct Fragment::Impl {
  explicit Impl(FragmentSpec given) : spec(std::move(given)) {}

  FragmentSpec spec;
};

struct Link::Impl {
  LinkSpec spec;
};

struct Program::Impl {
  std::variant<SourceSpec, LinkSpec> work;
};

Source::Source(std::string name, std::string text) : impl_(std::make_shared<Impl>()) {
  impl_->spec.name = std::move(name);
  impl_->spec.text = Blob(std::move(text));
}

Source Source::FromFile(const std::string& path) {
  Source source(path, ValueOrThrow(ReadFile(path), ErrorCode::kNotFound));
  source.impl_->spec.is_file = true;
  return source;
}

Source& Source::Option(std::string option) {
  SpecToChange(impl_).options.push_back(std::move(option));
  return *this;
}

Source& Source::Define(const std::string& name, const std::string& value) {
  return Option(absl::StrCat("-D", name, "=", value));
}

Source& Source::IncludeFolder(const std::string& path) {
  return Option(absl::StrCat("--include-path=", path));
}

Source& Source::Header(std::string name, std::string text) {
  SpecToChange(impl_).headers.push_back({std::move(name), Blob(std::move(text))});
  return *this;
}

Source& Source::NameExpression(std::string expression) {
  SpecToChange(impl_).name_expressions.push_back(std::move(expression));
  return *this;
}

Fragment::Fragment(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Fragment::Fragment(const Source& source) {
  const SourceSpec& spec = Access::ImplOf(source)->spec;
  impl_ = std::make_shared<Impl>(FragmentSpec{spec.name, spec});
}

Fragment::Fragment(const EmbeddedFragment& embedded) {
  const absl::string_view data(reinterpret_cast<const char*>(embedded.data), embedded.size);
  const absl::string_view digest(reinterpret_cast<const char*>(embedded.digest), Digest::kSize);
  impl_ = std::make_shared<Impl>(
      FragmentSpec{embedded.name, Blob::Borrow(data, Digest::FromBytes(digest).value())});
}

Fragment::Fragment(const Binary& binary)
    : impl_(std::make_shared<Impl>(
          FragmentSpec{absl::StrCat("a binary for ", binary.target()), Blob(binary.data())})) {}

Fragment Fragment::FromBytes(std::string name, std::string bytes) {
  return Fragment(
      std::make_shared<Impl>(SpecOfBytes(std::move(name), std::move(bytes), /*is_file=*/false)));
}

Fragment Fragment::FromFile(const std::string& path) {
  std::string bytes = ValueOrThrow(ReadFile(path), ErrorCode::kNotFound);
  return Fragment(std::make_shared<Impl>(SpecOfBytes(path, std::move(bytes), /*is_file=*/true)));
}

Link::Link(std::initializer_list<Fragment> fragments) : impl_(std::make_shared<Impl>()) {
  for (const Fragment& fragment : fragments) Add(fragment);
}

Link::Link(const std::vector<Fragment>& fragments) : Link() {
  for (const Fragment& fragment : fragments) Add(fragment);
}

Link& Link::Add(const Fragment& fragment) {
  SpecToChange(impl_).fragments.push_back(Access::ImplOf(fragment)->spec);
  return *this;
}

Link& Link::Option(std::string option) {
  SpecToChange(impl_).options.push_back(std::move(option));
  return *this;
}

Link& Link::WithoutLto() {
  SpecToChange(impl_).lto = v1::LTO_OFF;
  return *this;
}

Program::Program(const Source& source)
    : impl_(std::make_shared<Impl>(Impl{Access::ImplOf(source)->spec})) {}

Program::Program(const Link& link)
    : impl_(std::make_shared<Impl>(Impl{Access::ImplOf(link)->spec})) {}

BuildSpec Access::SpecOf(const Program& program) { return {.work = program.impl_->work}; }

}  // namespace cubind
