#include "server/tool/nvrtc.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/cuda/options.h"
#include "base/os/file.h"
#include "base/status.h"
#include "cache/keys.h"
#include "server/tool/kinship.h"
#include "server/tool/known_fields.h"
#include "server/tool/nvrtc_log.h"
#include "server/tool/source.h"
#include "server/tool/targets.h"

namespace cubind {
namespace {

class CompilePlan final : public Plan {
 public:
  explicit CompilePlan(std::vector<Job> jobs) : jobs_(std::move(jobs)) {}

  absl::StatusOr<absl::Span<const Job>> Jobs(absl::Span<const Answer> /*prepared*/) override {
    return absl::MakeConstSpan(jobs_);
  }

  absl::StatusOr<v1::BuildResponse> Respond(absl::Span<const Answer> answers) override {
    v1::BuildResponse response;
    for (size_t i = 0; i < jobs_.size(); ++i) {
      v1::Result& result = *response.add_results();
      CUBIND_ASSIGN_OR_RETURN(*result.mutable_log(), LogOfCompile(jobs_[i], *answers[i].outcome));
      CUBIND_RETURN_IF_ERROR(FillResult(jobs_[i], answers[i], result));
    }
    return response;
  }

 private:
  const std::vector<Job> jobs_;
};

NamedValues ContentsOf(const records::Compile& compile) {
  NamedValues contents;
  for (const records::Header& header : compile.headers()) contents[header.name()] = header.digest();
  for (const std::string& expression : compile.name_expressions()) {
    contents["name expression " + expression];
  }
  return contents;
}

class Nvrtc final : public Tool {
 public:
  absl::string_view kind() const override { return "compile"; }
  std::string ToolNameOf(const records::Task& /*task*/) const override { return "nvrtc"; }
  int counter() const override { return v1::Stats::kCompilesFieldNumber; }
  bool Takes(const v1::BuildRequest& request) const override { return request.has_compile(); }
  bool Owns(const records::Task& task) const override { return task.has_compile(); }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const v1::BuildRequest& build,
                                                 const Planning& planning) const override {
    const v1::CompileRequest& request = build.compile();
    CUBIND_RETURN_IF_ERROR(CheckAllIsKnown(request));
    CUBIND_ASSIGN_OR_RETURN(const auto targets, ReadTargets(request.targets(), planning.limits));
    const ToolchainNeeds needs{
        .targets = targets, .compiler = true, .gives_ptx = GivesPtx(request.format(), targets)};
    CUBIND_ASSIGN_OR_RETURN(const auto toolchain, planning.choose(request.toolchain(), needs));
    CUBIND_ASSIGN_OR_RETURN(const records::Compile compile,
                            AcceptSource(request.source(), *toolchain, planning));
    std::vector<Job> jobs;
    for (const Arch& target : targets) {
      CUBIND_ASSIGN_OR_RETURN(jobs.emplace_back(),
                              CompileJob(compile, request.source(), target, request.format(),
                                         toolchain, planning.salt));
      if (request.all_outputs()) jobs.back().need = Job::Need::kAll;
      jobs.back().keeps_errors = build.keep_errors();
    }
    return std::make_unique<CompilePlan>(std::move(jobs));
  }

  v1::ToolchainChoice ChoiceOf(const v1::BuildRequest& request) const override {
    return request.compile().toolchain();
  }

  Digest KeyOf(const records::Task& task, absl::string_view salt) const override {
    const records::Compile& compile = task.compile();
    Hasher hasher = StartTaskKey(task, salt);
    hasher.Field("name", compile.name());
    for (const std::string& expression : compile.name_expressions()) {
      hasher.Field("name expression", expression);
    }
    hasher.Field("source", compile.text());
    for (const records::Header& header : compile.headers()) {
      hasher.Field("header name", header.name()).Field("header", header.digest());
    }
    hasher.Field("working directory", compile.working_directory());
    hasher.Field("strict", compile.strict() ? "1" : "0");
    hasher.Field("toolkit headers", compile.toolkit_headers() ? "1" : "0");
    return hasher.Finish();
  }

  std::string NameOf(const records::Task& task) const override {
    return std::string(FileNameOf(task.compile().name()));
  }

  std::vector<Input> InputsOf(const records::Task& task) const override {
    std::vector<Input> inputs = {{task.compile().text(), task.compile().name()}};
    for (const records::Header& header : task.compile().headers()) {
      inputs.push_back({header.digest(), header.name()});
    }
    return inputs;
  }

  ReadingRules RulesOf(const records::Task& task) const override {
    const records::Compile& compile = task.compile();
    ReadingRules rules{.is_text = true,
                       .other_texts = {task.options().begin(), task.options().end()},
                       .is_strict = compile.strict(),
                       .sees_toolkit = compile.toolkit_headers(),
                       .program_name = compile.name()};
    rules.other_texts.insert(rules.other_texts.end(), compile.name_expressions().begin(),
                             compile.name_expressions().end());
    // NVRTC stats the names of its in-memory files, and their folders, in every compile. That only
    // serves to recognise them among the files that it includes from the disk.
    const std::string folder(absl::StripSuffix(FolderOf(compile.name()), "/"));
    rules.routine_paths = {compile.name(), folder, ".", compile.working_directory(),
                           compile.working_directory() + "/" + folder};
    for (const records::Header& header : compile.headers()) {
      rules.routine_paths.push_back(header.name());
    }
    return rules;
  }

  worker::Job OrderFor(const Job& job) const override {
    const records::Compile& compile = job.task.compile();
    worker::Job order;
    order.set_target(job.task.target());
    *order.mutable_options() = job.task.options();
    for (size_t i = 0; i < compile.toolkit_folders(); ++i) {
      order.add_options("--include-path=" + ToolkitHeaders::VirtualFolderAt(i));
    }
    if (compile.toolkit_headers()) {
      order.add_options("--include-path=" + ToolkitHeaders::EndAfter(compile.toolkit_folders()));
    }
    worker::Compile& unit = *order.mutable_compile();
    unit.set_name(compile.name());
    for (const records::Header& header : compile.headers()) unit.add_header_names(header.name());
    *unit.mutable_name_expressions() = compile.name_expressions();
    unit.set_working_directory(compile.working_directory());
    unit.set_random_seed(job.seed);
    unit.set_strict(compile.strict());
    return order;
  }

  // Debug information names the program that the header was made in.
  bool MayUsePch(const records::Task& task) const override {
    return !HasOption(OptionsOf(task), Option::Kind::kDebug);
  }

  bool IsRepeatableError(absl::string_view log) const override { return BlamesTheCode(log); }

  Digest HistoryKeyOf(const records::Task& task) const override {
    return Hasher().Field("compile history", NameOf(task)).Finish();
  }

  Digest SubjectOf(const records::Task& task) const override {
    Hasher hasher;
    hasher.Field("source", task.compile().text());
    for (const std::string& expression : task.compile().name_expressions()) {
      hasher.Field("name expression", expression);
    }
    return hasher.Finish();
  }

  // Libraries give one name to all their programs, such as default_program or kernel.cu.
  bool AreRelated(const records::Task& before, const records::Task& after,
                  const BlobReader& read) const override {
    if (before.compile().text() == after.compile().text()) return true;
    const std::optional<Blob> was = read(before.compile().text());
    const std::optional<Blob> is = read(after.compile().text());
    const bool is_file_name = absl::StrContains(NameOf(after), '.');
    return was && is ? AreOneProgram(was->data(), is->data(), is_file_name) : is_file_name;
  }

  void Compare(const records::Task& before, const records::Task& after,
               Differences& found) const override {
    const records::Compile& was = before.compile();
    const records::Compile& is = after.compile();
    if (was.text() != is.text()) found.Add(NameOf(after) + " changed");
    found.CompareContents(ContentsOf(was), ContentsOf(is));
    if (was.name() != is.name() || was.working_directory() != is.working_directory()) {
      found.Add("another folder, with real paths kept on one side or both");
    }
    if (was.strict() != is.strict() || was.toolkit_headers() != is.toolkit_headers()) {
      found.Add("the server's toolkit headers were searched on one side alone");
    } else if (was.toolkit_folders() != is.toolkit_folders() &&
               before.key_version() == after.key_version() && before.library() == after.library()) {
      found.Add("the toolkit gained or lost headers");
    }
  }

  absl::StatusOr<v1::BuildRequest> RequestFor(const records::Recipe& recipe, const Arch& target,
                                              const v1::ToolchainChoice& toolchain,
                                              const RecipeReader& /*read*/) const override {
    v1::BuildRequest request;
    v1::CompileRequest& compile = *request.mutable_compile();
    RestoreSource(recipe, 0, *compile.mutable_source(), request);
    compile.add_targets(target.Name());
    *compile.mutable_toolchain() = toolchain;
    compile.set_all_outputs(true);
    return request;
  }
};

}  // namespace

const Tool& NvrtcTool() {
  static const Nvrtc tool;
  return tool;
}

uint32_t SeedOfKey(const Digest& key) {
  uint32_t seed = 0;
  std::memcpy(&seed, key.view().data(), sizeof seed);
  return std::max(seed >> 1, 1U);
}

}  // namespace cubind
