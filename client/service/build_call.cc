#include "client/service/build_call.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file.h"
#include "base/plain/utc_offset.h"
#include "base/status.h"
#include "base/text.h"
#include "client/service/files/source_files.h"
#include "client/service/named_program.h"

namespace cubind {
namespace {

// Scanning more takes longer than the round trip that it might save.
constexpr size_t kLargestTextOfFamily = size_t{128} << 10;

absl::Status CheckOutput(const v1::Output& output) {
  if (Digest::Of(output.data()).view() == output.digest()) return absl::OkStatus();
  return absl::DataLossError("the code that the server sent does not match its digest");
}

// As it does from a server that knows nothing of real names. PTX spells "/@" as numbers.
bool ShowsVirtualFolder(const v1::Result& result) {
  const v1::Output& code = result.output();
  return Mentions(code.data(), "/@/@/@/@/@/@/@/@") ||
         (code.format() == v1::FORMAT_PTX &&
          Mentions(code.data(), "47, 64, 47, 64, 47, 64, 47, 64"));
}

class BuildCall : private Responder {
 public:
  explicit BuildCall(const BuildTerms& terms,
                     MappedSource::Naming naming = MappedSource::Naming::kVirtual)
      : terms_(terms), disk_(terms.files, terms.spec) {
    const BuildSpec& spec = terms.spec;
    const Settings& settings = terms.settings;
    request_.set_run(terms.run);
    NameProgramIn(request_);
    *request_.mutable_toolkits() = terms.toolkits;
    if (settings.keep_paths) naming = MappedSource::Naming::kReal;
    request_.set_accepts_paths(settings.accepts_paths());
    const auto fill = [&](auto& message) {
      for (const Arch& target : spec.targets) message.add_targets(target.Name());
      message.set_format(spec.format);
      *message.mutable_toolchain() = WithPin(spec.toolchain, settings);
    };

    if (const auto* source = std::get_if<SourceSpec>(&spec.work)) {
      v1::CompileRequest& compile = *request_.mutable_compile();
      fill(compile);
      compile.set_all_outputs(spec.all_outputs);
      request_.set_keep_errors(spec.keep_errors);
      *compile.mutable_source() = AddSource(0, *source, naming);
      return;
    }
    const auto& work = std::get<LinkSpec>(spec.work);
    v1::LinkRequest& link = *request_.mutable_link();
    fill(link);
    link.set_lto(work.lto);
    link.mutable_options()->Add(work.options.begin(), work.options.end());
    for (const FragmentSpec& fragment : work.fragments) {
      v1::Fragment& added = *link.add_fragments();
      added.set_name(fragment.name);
      if (const auto* code = std::get_if<Blob>(&fragment.content)) {
        disk_.Grant(*code);
        added.mutable_code()->set_digest(code->digest().bytes());
      } else {
        const auto& source = std::get<SourceSpec>(fragment.content);
        if (fragment.name.empty()) added.set_name(source.name);
        *added.mutable_source() = AddSource(link.fragments_size() - 1, source, naming);
      }
    }
  }

  absl::StatusOr<std::vector<v1::Result>> Run() {
    CUBIND_ASSIGN_OR_RETURN(std::optional<v1::BuildResponse> hit, Find());
    if (hit) return Finish(*std::move(hit));
    if (std::ranges::any_of(
            sources_, [](const auto& each) { return each.second.source().DiffersAsTyped(); })) {
      BuildCall typed(terms_, MappedSource::Naming::kAsTyped);
      CUBIND_ASSIGN_OR_RETURN(hit, typed.Find());
      if (hit) return typed.Finish(*std::move(hit));
    }
    if (spec_.is_lookup) return std::vector<v1::Result>();
    absl::StatusOr<v1::BuildResponse> built = Build();
    CUBIND_RETURN_IF_ERROR(CheckPaths());
    if (!built.ok()) return Explain(built.status());
    return Finish(*std::move(built));
  }

 private:
  v1::Source AddSource(uint32_t position, const SourceSpec& source, MappedSource::Naming naming) {
    return sources_
        .try_emplace(position, MappedSource(source, spec_.working_directory, naming), disk_,
                     terms_.is_trusted, terms_.settings.allow_paths,
                     terms_.settings.accepts_paths())
        .first->second.Message();
  }

  // Returns nothing for a miss.
  absl::StatusOr<std::optional<v1::BuildResponse>> Find() {
    absl::StatusOr<v1::LookupResponse> found = LookupAndConfirm();
    CUBIND_RETURN_IF_ERROR(CheckPaths());
    if (!found.ok()) return Explain(found.status());
    if (!found->has_response()) return std::nullopt;
    if (std::ranges::none_of(sources_,
                             [](const auto& each) { return each.second.HasLookedAtFiles(); })) {
      for (v1::Result& result : *found->mutable_response()->mutable_results()) {
        result.set_may_change(false);
      }
    }
    return std::move(*found->mutable_response());
  }

  absl::StatusOr<std::vector<v1::Result>> Finish(v1::BuildResponse response) {
    if (NeedsRealPaths(response)) {
      return BuildCall(terms_, MappedSource::Naming::kReal).Run();
    }
    if (static_cast<size_t>(response.results_size()) != spec_.targets.size()) {
      return absl::InternalError("the server did not answer for every target");
    }
    std::vector<v1::Result> results;
    for (v1::Result& result : *response.mutable_results()) {
      CUBIND_RETURN_IF_ERROR(CheckAndTranslate(result));
      if (HasOnlyFixedHeaders()) result.set_may_change(false);
      results.push_back(std::move(result));
    }
    return results;
  }

  bool HasOnlyFixedHeaders() const {
    if (spec_.fixed_folders.empty() || !disk_.read_only_fixed_files()) return false;
    for (const auto& [position, files] : sources_) {
      for (const std::string& folder : files.source().include_folders()) {
        if (!disk_.IsFixed(files.source().Resolve(folder).value_or(""))) return false;
      }
    }
    return true;
  }

  absl::StatusOr<v1::LookupResponse> LookupAndConfirm() {
    const Digest name = Digest::Of(request_.SerializeAsString());
    const std::optional<Digest> family = FamilyName();
    std::vector<ListMemory::List> lists = terms_.lists.Find(name);
    if (lists.empty() && family) lists = terms_.lists.Find(*family);
    for (const ListMemory::List& list : lists) Confirm(list);
    CUBIND_ASSIGN_OR_RETURN(v1::LookupResponse found, Lookup());
    if (!found.has_response() && !found.unconfirmed().empty()) {
      lists.clear();
      for (v1::Unconfirmed& list : *found.mutable_unconfirmed()) {
        Confirm(lists.emplace_back(terms_.lists.Add(name, list)));
      }
      if (family) terms_.lists.Replace(*family, std::move(lists));
      CUBIND_ASSIGN_OR_RETURN(found, Lookup());
    }
    if (!found.has_response()) terms_.lists.Forget(name);
    return found;
  }

  absl::StatusOr<v1::BuildResponse> Build() {
    for (auto& [position, files] : sources_) {
      v1::Observations& offer = *request_.add_offers() = files.Offer();
      offer.set_source(position);
    }
    CUBIND_RETURN_IF_ERROR(CheckPaths());
    request_.set_utc_offset_seconds(spec_.utc_offset_seconds ? *spec_.utc_offset_seconds
                                                             : UtcOffset());
    return terms_.transport.Build(std::move(request_), *this);
  }

  // Compiles that differ only in the code beside their #include lines mostly have the same list.
  std::optional<Digest> FamilyName() {
    const auto* source = std::get_if<SourceSpec>(&spec_.work);
    if (source == nullptr || source->text.size() > kLargestTextOfFamily) return std::nullopt;
    const Includes includes = disk_.IncludesOf(source->text);
    if (includes->empty()) return std::nullopt;
    v1::Source rest = request_.compile().source();
    rest.clear_text();
    rest.clear_name_expressions();
    Hasher hasher;
    hasher.Field("family", rest.SerializeAsString());
    for (const Include& include : *includes) hasher.Field("include", include.name);
    return hasher.Finish();
  }

  absl::StatusOr<v1::LookupResponse> Lookup() {
    CUBIND_ASSIGN_OR_RETURN(v1::LookupResponse found, terms_.transport.Lookup(request_));
    if (!found.has_response()) CUBIND_RETURN_IF_ERROR(disk_.HearLimits(found.limits()));
    return found;
  }

  absl::Status CheckPaths() const {
    if (!disk_.observer().met_own_path()) return absl::OkStatus();
    return absl::UnimplementedError("path private to the process");
  }

  absl::Status Explain(const absl::Status& failure) const {
    for (const auto& [position, files] : sources_) CUBIND_RETURN_IF_ERROR(files.Explain(failure));
    // A status does not say which source it is about.
    return WithMessage(failure, sources_.size() == 1
                                    ? InUserTerms(sources_.begin()->first, failure.message())
                                    : WithShortVirtualFolders(failure.message()));
  }

  bool NeedsRealPaths(const v1::BuildResponse& response) const {
    return std::ranges::any_of(sources_, [&](const auto& source) {
      return source.second.source().naming() != MappedSource::Naming::kReal &&
             (source.second.HidesNamesakes() ||
              std::ranges::any_of(response.results(), ShowsVirtualFolder));
    });
  }

  void Confirm(const ListMemory::List& list) {
    const auto source = sources_.find(list.source);
    if (source == sources_.end()) return;
    v1::Confirmation& confirmation = *request_.add_confirmations();
    confirmation.set_source(list.source);
    confirmation.set_list_id(list.id);
    confirmation.set_manifest_digest(source->second.Confirm(*list.probes).bytes());
  }

  absl::Status CheckAndTranslate(v1::Result& result) const {
    if (result.has_output()) CUBIND_RETURN_IF_ERROR(CheckOutput(result.output()));
    for (const v1::Output& output : result.other_outputs()) {
      CUBIND_RETURN_IF_ERROR(CheckOutput(output));
    }
    std::string log;
    for (v1::FragmentLog& part : *result.mutable_fragment_logs()) {
      part.set_log(InUserTerms(part.fragment(), part.log()));
      absl::StrAppend(&log, part.log(), absl::EndsWith(part.log(), "\n") ? "" : "\n");
    }
    const bool is_link = std::holds_alternative<LinkSpec>(spec_.work);
    result.set_log(log + (is_link ? result.log() : InUserTerms(0, result.log())));
    return absl::OkStatus();
  }

  std::string InUserTerms(uint32_t source, absl::string_view text) const {
    const auto found = sources_.find(source);
    return found == sources_.end() ? std::string(text) : found->second.source().InUserTerms(text);
  }

  absl::StatusOr<v1::Observations> Observe(const v1::FileQuestion& question) override {
    const auto source = sources_.find(question.source());
    if (source == sources_.end()) {
      return absl::InternalError("the server asked about a source that the request does not have");
    }
    v1::Observations observations = source->second.Answer(question.list());
    observations.set_source(question.source());
    return observations;
  }

  absl::StatusOr<Blob> Fetch(absl::string_view digest) override { return disk_.Fetch(digest); }

  const BuildTerms terms_;
  const BuildSpec& spec_ = terms_.spec;
  ClientDisk disk_;
  // By the position of the fragment.
  std::map<uint32_t, SourceFiles> sources_;
  v1::BuildRequest request_;
};

}  // namespace

absl::StatusOr<std::vector<v1::Result>> BuildOnce(const BuildTerms& terms) {
  return BuildCall(terms).Run();
}

}  // namespace cubind
