#include "client/build_call.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/status.h"
#include "base/virtual_path.h"

namespace cubind {
namespace {

v1::ToolchainChoice ChoiceOf(const BuildSpec& spec, const Settings& settings) {
  v1::ToolchainChoice choice = spec.toolchain;
  if (choice.pin().empty() && choice.library_path().empty() && choice.library_identity().empty()) {
    choice.set_pin(settings.toolchain);
  }
  if (absl::StrContains(choice.pin(), '/')) {
    choice.set_pin(RealPath(choice.pin()).value_or(choice.pin()));
  }
  return choice;
}

absl::Status CheckOutput(const v1::Output& output) {
  if (Digest::Of(output.data()).view() == output.digest()) return absl::OkStatus();
  return absl::DataLossError("the code that the server sent does not match its digest");
}

}  // namespace

BuildCall::BuildCall(const BuildSpec& spec, const Settings& settings, bool is_trusted,
                     FileMemory& files, ListMemory& lists)
    : spec_(spec), lists_(lists), disk_(files) {
  const auto add_source = [&](uint32_t position, const SourceSpec& source) {
    MappedSource mapped(source, spec.working_directory, settings.keep_paths);
    return sources_
        .try_emplace(position, std::move(mapped), disk_, is_trusted, settings.allow_paths)
        .first->second.Message();
  };
  const auto fill = [&](auto& message) {
    for (const Arch& target : spec.targets) message.add_targets(target.Name());
    message.set_format(spec.format);
    *message.mutable_toolchain() = ChoiceOf(spec, settings);
  };

  if (const auto* source = std::get_if<SourceSpec>(&spec.work)) {
    v1::CompileRequest& compile = *request_.mutable_compile();
    fill(compile);
    compile.set_all_outputs(spec.all_outputs);
    *compile.mutable_source() = add_source(0, *source);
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
      *added.mutable_source() = add_source(link.fragments_size() - 1, source);
    }
  }
}

absl::StatusOr<std::vector<v1::Result>> BuildCall::Run(Transport& transport) {
  absl::StatusOr<v1::BuildResponse> response = Ask(transport);
  if (!response.ok()) {
    // A status does not say which source it is about.
    const absl::string_view message = response.status().message();
    return absl::Status(response.status().code(),
                        sources_.size() == 1 ? InUserTerms(sources_.begin()->first, message)
                                             : WithShortVirtualFolders(message));
  }
  if (static_cast<size_t>(response->results_size()) != spec_.targets.size()) {
    return absl::InternalError("the server did not answer for every target");
  }
  std::vector<v1::Result> results;
  for (v1::Result& result : *response->mutable_results()) {
    CUBIND_RETURN_IF_ERROR(CheckAndTranslate(result));
    results.push_back(std::move(result));
  }
  return results;
}

absl::StatusOr<v1::BuildResponse> BuildCall::Ask(Transport& transport) {
  const Digest name = Digest::Of(request_.SerializeAsString());
  for (const ListMemory::List& list : lists_.Find(name)) Confirm(list);
  CUBIND_ASSIGN_OR_RETURN(v1::LookupResponse found, transport.Lookup(request_));
  if (!found.has_response() && !found.unconfirmed().empty()) {
    for (v1::Unconfirmed& list : *found.mutable_unconfirmed()) Confirm(lists_.Add(name, list));
    CUBIND_ASSIGN_OR_RETURN(found, transport.Lookup(request_));
  }
  if (found.has_response()) return std::move(*found.mutable_response());

  lists_.Forget(name);
  for (auto& [position, files] : sources_) {
    v1::Observations& offer = *request_.add_offers() = files.Offer();
    offer.set_source(position);
  }
  return transport.Build(std::move(request_), *this);
}

void BuildCall::Confirm(const ListMemory::List& list) {
  const auto source = sources_.find(list.source);
  if (source == sources_.end()) return;
  v1::Confirmation& confirmation = *request_.add_confirmations();
  confirmation.set_source(list.source);
  confirmation.set_list_id(list.id);
  confirmation.set_manifest_digest(source->second.Confirm(*list.probes).bytes());
}

absl::Status BuildCall::CheckAndTranslate(v1::Result& result) const {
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

std::string BuildCall::InUserTerms(uint32_t source, absl::string_view text) const {
  const auto found = sources_.find(source);
  return found == sources_.end() ? std::string(text) : found->second.source().InUserTerms(text);
}

absl::StatusOr<v1::Observations> BuildCall::Observe(const v1::FileQuestion& question) {
  const auto source = sources_.find(question.source());
  if (source == sources_.end()) {
    return absl::InternalError("the server asked about a source that the request does not have");
  }
  v1::Observations observations = source->second.Answer(question.list());
  observations.set_source(question.source());
  return observations;
}

}  // namespace cubind
