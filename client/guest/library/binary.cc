#include "cubind/binary.h"

#include "client/guest/library/access.h"
#include "cubind/error.h"

namespace cubind {
namespace {

// A saved binary is this, the fields of SavedFields, and the Checksum of both. Saved binaries
// outlive releases, so another form, of a SymbolName too, needs another number here.
constexpr std::string_view kSavedMagic = "cubind binary 1\n";

bool SavedFields(Is<Built> auto& built, auto& coder) {
  return coder(built.target, built.format, built.data, built.log, built.key, built.lowered_names);
}

// FNV-1a. The driver takes no length, and would read past the end of damaged code.
uint64_t Checksum(std::string_view bytes) {
  uint64_t sum = 0xcbf29ce484222325;
  for (const char c : bytes) sum = (sum ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return sum;
}

}  // namespace

struct Binary::Impl {
  Built built;
  std::map<std::string, std::string> lowered_names;
};

Binary Access::MakeBinary(Built built) {
  auto impl = std::make_shared<Binary::Impl>(Binary::Impl{std::move(built)});
  for (const SymbolName& name : impl->built.lowered_names) {
    impl->lowered_names[name.expression] = name.symbol;
  }
  return Binary(std::move(impl));
}

Binary::Binary(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

const std::string& Binary::target() const { return impl_->built.target; }
Format Binary::format() const { return impl_->built.format; }
const std::string& Binary::data() const { return impl_->built.data; }
const std::string& Binary::log() const { return impl_->built.log; }
const std::string& Binary::key() const { return impl_->built.key; }
Origin Binary::origin() const { return impl_->built.origin; }

const std::map<std::string, std::string>& Binary::lowered_names() const {
  return impl_->lowered_names;
}

std::string Binary::Serialize() const {
  FieldWriter writer;
  SavedFields(impl_->built, writer);
  const std::string bytes = std::string(kSavedMagic) + writer.Take();
  return bytes + EncodeFields(Checksum(bytes));
}

Binary Binary::Deserialize(std::string_view bytes) {
  if (!bytes.starts_with(kSavedMagic)) {
    throw Error(ErrorCode::kInvalidArgument,
                "these bytes are not from Binary::Serialize, of this release or an earlier one");
  }
  Built built{.succeeded = true, .origin = Origin::kSaved};
  uint64_t sum = 0;
  FieldReader reader(bytes.substr(kSavedMagic.size()));
  if (!SavedFields(built, reader) || !reader(sum) || !reader.at_end() ||
      sum != Checksum(bytes.substr(0, bytes.size() - sizeof sum))) {
    throw Error(ErrorCode::kInvalidArgument, "the saved binary is damaged or cut short");
  }
  return Access::MakeBinary(std::move(built));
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
    case Origin::kSaved:
      return "saved";
    case Origin::kInProcess:
      return "in_process";
    case Origin::kPack:
      return "pack";
  }
  return "unknown";
}

}  // namespace cubind
