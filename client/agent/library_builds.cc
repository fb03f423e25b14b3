#include "client/agent/library_builds.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/synchronization/mutex.h"
#include "base/cuda/options.h"
#include "base/plain/memory_folders.h"
#include "base/status.h"
#include "client/service/host_first_builder.h"
#include "client/service/own_daemon.h"

namespace cubind::agent {
namespace {

constexpr size_t kMaxKeptBytes = size_t{256} << 20;

// For a status of the service, as cubind.proto lists them.
ErrorCode ErrorCodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return ErrorCode::kInvalidArgument;
    case absl::StatusCode::kNotFound:
      return ErrorCode::kNotFound;
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kResourceExhausted:
      return ErrorCode::kLimitExceeded;
    case absl::StatusCode::kFailedPrecondition:
      return ErrorCode::kFailedPrecondition;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kCancelled:
      return ErrorCode::kUnavailable;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return ErrorCode::kPermissionDenied;
    default:
      return ErrorCode::kInternal;
  }
}

v1::Format WireFormat(Format format) {
  if (format == Format::kCubin) return v1::FORMAT_CUBIN;
  if (format == Format::kPtx) return v1::FORMAT_PTX;
  return format == Format::kLtoIr ? v1::FORMAT_LTOIR : v1::FORMAT_UNSPECIFIED;
}

Format FormatOf(v1::Format format) {
  if (format == v1::FORMAT_PTX) return Format::kPtx;
  return format == v1::FORMAT_LTOIR ? Format::kLtoIr : Format::kCubin;
}

Origin OriginOf(v1::Origin origin) {
  if (origin == v1::ORIGIN_COMPILED) return Origin::kCompiled;
  if (origin == v1::ORIGIN_JOINED) return Origin::kJoined;
  if (origin == v1::ORIGIN_PACK) return Origin::kPack;
  return origin == v1::ORIGIN_SHARED_CACHE ? Origin::kSharedCache : Origin::kCache;
}

Built BuiltOf(v1::Result& result) {
  Built built{.target = result.target(),
              .succeeded = result.succeeded(),
              .format = FormatOf(result.output().format()),
              .data = std::move(*result.mutable_output()->mutable_data()),
              .log = result.log(),
              .key = absl::BytesToHexString(result.key()),
              .origin = OriginOf(result.origin()),
              .may_change = result.may_change(),
              .seconds = result.build_seconds()};
  for (const v1::LoweredName& lowered : result.lowered_names()) {
    built.lowered_names.push_back({lowered.expression(), lowered.name()});
  }
  return built;
}

// With kUnavailable, the library may build in the program's process instead.
LibraryReply ReplyOfFailure(const absl::Status& status, const Connection& connection) {
  const std::string message =
      status.message().empty() ? status.ToString() : std::string(status.message());
  // Such as a header under /proc/self, which is another file here.
  if (absl::IsUnimplemented(status)) {
    return {.error = "the service cannot build this: " + message,
            .code = ErrorCode::kUnavailable,
            .is_declined = true};
  }
  const bool lacks_daemon = !absl::IsInvalidArgument(status) && connection.uses_own_daemon() &&
                            !FindOwnDaemon(/*start=*/false).ok();
  return {.error = message, .code = lacks_daemon ? ErrorCode::kUnavailable : ErrorCodeOf(status)};
}

// The labelled bytes that the program has sent lately. Thread-safe.
class LabelledBlobs {
 public:
  std::optional<Blob> Find(const std::string& label) {
    const absl::MutexLock lock(&mutex_);
    const auto found = blobs_.find(label);
    return found == blobs_.end() ? std::nullopt : std::optional(found->second);
  }

  Blob Add(const LabelledBytes& bytes) {
    const std::string label(bytes.label);
    if (std::optional<Blob> known = Find(label)) return *std::move(known);
    const std::optional<Digest> digest = Digest::FromBytes(label);
    Blob blob = digest ? Blob(std::string(bytes.data), *digest) : Blob(std::string(bytes.data));
    const absl::MutexLock lock(&mutex_);
    size_ += blob.size();
    if (size_ > kMaxKeptBytes) {
      blobs_.clear();
      size_ = blob.size();
    }
    return blobs_[label] = std::move(blob);
  }

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Blob> blobs_ ABSL_GUARDED_BY(mutex_);
  size_t size_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Makes a BuildSpec, and holds what that points to.
class SpecMaker {
 public:
  // Returns false if some of the bytes must be sent.
  bool Gather(const Work& work, const std::vector<LabelledBytes>& sent, LabelledBlobs& known) {
    for (const LabelledBytes& bytes : sent) blobs_[std::string(bytes.label)] = known.Add(bytes);
    bool has_all = true;
    ForEachContent(work, [&](const Content& content) {
      if (content.label().empty() || blobs_.contains(content.label())) return;
      const std::optional<Blob> blob = known.Find(content.label());
      has_all &= blob.has_value();
      if (blob) blobs_.emplace(content.label(), *blob);
    });
    return has_all;
  }

  absl::StatusOr<BuildSpec> Make(const Order& order, const Work& work) {
    spec_.format = WireFormat(order.format);
    spec_.toolchain.set_driver_version(order.driver_version);
    spec_.working_directory = order.working_directory;
    spec_.is_proxy = true;
    spec_.memory_folders = &folders_;
    if (const auto* source = std::get_if<SourceWork>(&work)) {
      CUBIND_ASSIGN_OR_RETURN(spec_.work, SpecOf(*source));
    } else {
      CUBIND_ASSIGN_OR_RETURN(spec_.work, SpecOf(std::get<LinkWork>(work)));
    }
    for (const std::string& target : order.targets) {
      CUBIND_ASSIGN_OR_RETURN(spec_.targets.emplace_back(), Arch::Parse(target));
    }
    for (size_t i = 0; order.options_may_aim && i < option_lists_.size(); ++i) {
      CUBIND_ASSIGN_OR_RETURN(const auto named, TargetOf(ParseOptions(*option_lists_[i])));
      if (!named) continue;
      spec_.targets = {*named};
      break;
    }
    return std::move(spec_);
  }

 private:
  Blob BlobOf(const Content& content) const {
    return content.label().empty() ? Blob(std::string(content.data())) : blobs_.at(content.label());
  }

  absl::StatusOr<SourceSpec> SpecOf(const SourceWork& source) {
    option_lists_.push_back(&source.options);
    SourceSpec spec{.name = source.name,
                    .text = BlobOf(source.text),
                    .options = source.options,
                    .name_expressions = source.name_expressions,
                    .is_file = source.is_file};
    for (const auto& [name, text] : source.headers) spec.headers.push_back({name, BlobOf(text)});
    for (const auto& [path, content] : source.memory_folders) {
      const absl::string_view archive = archives_.emplace_back(BlobOf(content)).data();
      if (!folders_.Mount(path, {archive.data(), archive.size()})) {
        return absl::InvalidArgumentError(MemoryFolders::CannotMount(path));
      }
    }
    spec_.fixed_folders.insert(spec_.fixed_folders.end(), source.fixed_folders.begin(),
                               source.fixed_folders.end());
    return spec;
  }

  absl::StatusOr<LinkSpec> SpecOf(const LinkWork& link) {
    option_lists_.push_back(&link.options);
    LinkSpec spec{.options = link.options,
                  .lto = link.allows_lto ? v1::LTO_UNSPECIFIED : v1::LTO_OFF};
    for (const FragmentWork& fragment : link.fragments) {
      FragmentSpec& added = spec.fragments.emplace_back(FragmentSpec{fragment.name});
      if (const auto* source = std::get_if<SourceWork>(&fragment.code)) {
        CUBIND_ASSIGN_OR_RETURN(added.content, SpecOf(*source));
      } else {
        added.content = BlobOf(std::get<Content>(fragment.code));
      }
    }
    return spec;
  }

  absl::flat_hash_map<std::string, Blob> blobs_;
  std::vector<Blob> archives_;
  MemoryFolders folders_;
  std::vector<const std::vector<std::string>*> option_lists_;
  BuildSpec spec_;
};

std::shared_ptr<HostFirstBuilder> BuilderOf(const Greeting& greeting) {
  static absl::Mutex mutex(absl::kConstInit);
  static auto& builders = *new std::map<uint64_t, std::weak_ptr<HostFirstBuilder>>;
  const absl::MutexLock lock(&mutex);
  std::erase_if(builders, [](const auto& known) { return known.second.expired(); });
  std::shared_ptr<HostFirstBuilder> builder = builders[greeting.client].lock();
  if (!builder) builder = std::make_shared<HostFirstBuilder>(greeting.settings);
  builders[greeting.client] = builder;
  return builder;
}

LibraryReply ReplyTo(const LibraryBuild& build, HostFirstBuilder& builder) {
  static auto& known = *new LabelledBlobs;
  SpecMaker maker;
  if (!maker.Gather(build.work, build.bytes, known)) return {.lacks_bytes = true};
  const absl::StatusOr<BuildSpec> spec = maker.Make(build.order, build.work);
  auto results = spec.ok() ? builder.Build(*spec) : spec.status();
  if (!results.ok()) return ReplyOfFailure(results.status(), builder.connection());
  LibraryReply reply;
  for (v1::Result& result : *results) reply.results.push_back(BuiltOf(result));
  return reply;
}

}  // namespace

void ServeLibrary(const Greeting& greeting, Guest& guest) {
  const std::shared_ptr<HostFirstBuilder> builder = BuilderOf(greeting);
  while (true) {
    const std::string frame = guest.Receive(kEndlessPatience);
    const std::optional<LibraryBuild> build = Decode<LibraryBuild>(frame);
    if (!build) return;
    LibraryReply reply = ReplyTo(*build, *builder);
    std::vector<std::string> frames(1);
    for (Built& built : reply.results) {
      built.data_follows = built.data.size() > kLargestCodeInReply;
      if (built.data_follows) frames.push_back(std::exchange(built.data, ""));
    }
    frames.front() = Encode(reply);
    if (!std::ranges::all_of(frames, std::bind_front(&Guest::Send, &guest))) return;
  }
}

}  // namespace cubind::agent
