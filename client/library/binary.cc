#include "cubind/binary.h"

#include "absl/strings/escaping.h"
#include "client/library/access.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {
namespace {

Format FormatOf(v1::Format format) {
  if (format == v1::FORMAT_PTX) return Format::kPtx;
  return format == v1::FORMAT_LTOIR ? Format::kLtoIr : Format::kCubin;
}

Origin OriginOf(v1::Origin origin) {
  if (origin == v1::ORIGIN_JOINED) return Origin::kJoined;
  if (origin == v1::ORIGIN_CACHE) return Origin::kCache;
  return origin == v1::ORIGIN_SHARED_CACHE ? Origin::kSharedCache : Origin::kCompiled;
}

}  // namespace

struct Binary::Impl {
  std::string target;
  Format format;
  std::string data;
  std::string log;
  std::string key;
  Origin origin;
  std::map<std::string, std::string> lowered_names;
};

Binary Access::MakeBinary(v1::Result& result) {
  auto impl = std::make_shared<Binary::Impl>(Binary::Impl{
      .target = result.target(),
      .format = FormatOf(result.output().format()),
      .data = std::move(*result.mutable_output()->mutable_data()),
      .log = result.log(),
      .key = absl::BytesToHexString(result.key()),
      .origin = OriginOf(result.origin()),
  });
  for (const v1::LoweredName& lowered : result.lowered_names()) {
    impl->lowered_names[lowered.expression()] = lowered.name();
  }
  return Binary(std::move(impl));
}

Binary::Binary(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

const std::string& Binary::target() const { return impl_->target; }
Format Binary::format() const { return impl_->format; }
const std::string& Binary::data() const { return impl_->data; }
const std::string& Binary::log() const { return impl_->log; }
const std::string& Binary::key() const { return impl_->key; }
Origin Binary::origin() const { return impl_->origin; }

const std::map<std::string, std::string>& Binary::lowered_names() const {
  return impl_->lowered_names;
}

const char* abi1::ToString(Origin origin) {
  switch (origin) {
    case Origin::kCompiled:
      return "compiled";
    case Origin::kJoined:
      return "joined";
    case Origin::kCache:
      return "cache";
    case Origin::kSharedCache:
      return "shared_cache";
  }
  return "unknown";
}

}  // namespace cubind
