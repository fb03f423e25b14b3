#include "server/tool/nvjitlink.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/os/file.h"
#include "cache/keys.h"
#include "server/tool/link_plan.h"
#include "server/tool/source.h"

namespace cubind {
namespace {

NamedValues ContentsOf(const records::Link& link) {
  NamedValues contents;
  for (const records::LinkInput& input : link.inputs()) {
    contents[std::string(FileNameOf(input.name()))] += input.digest();
  }
  return contents;
}

class NvJitLink final : public Tool {
 public:
  absl::string_view kind() const override { return "link"; }
  std::string ToolNameOf(const records::Task& /*task*/) const override { return "nvjitlink"; }
  int counter() const override { return v1::Stats::kLinksFieldNumber; }
  bool Takes(const v1::BuildRequest& request) const override { return request.has_link(); }
  bool Owns(const records::Task& task) const override { return task.has_link(); }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const v1::BuildRequest& request,
                                                 const Planning& planning) const override {
    return LinkPlan::Make(request.link(), planning);
  }

  v1::ToolchainChoice ChoiceOf(const v1::BuildRequest& request) const override {
    return request.link().toolchain();
  }

  // An input's kind follows from its content, so its digest stands for both.
  Digest KeyOf(const records::Task& task, absl::string_view salt) const override {
    const records::Link& link = task.link();
    Hasher hasher = StartTaskKey(task, salt);
    for (const records::LinkInput& input : link.inputs()) hasher.Field("input", input.digest());
    hasher.Field("lto", absl::StrCat(static_cast<int>(link.lto())));
    hasher.Field("to ptx", link.to_ptx() ? "1" : "0");
    return hasher.Finish();
  }

  std::string NameOf(const records::Task& task) const override {
    return absl::StrJoin(task.link().inputs(), " + ", [](std::string* out, const auto& input) {
      absl::StrAppend(out, FileNameOf(input.name()));
    });
  }

  std::vector<Input> InputsOf(const records::Task& task) const override {
    std::vector<Input> inputs;
    for (const records::LinkInput& input : task.link().inputs()) {
      inputs.push_back({input.digest(), input.name()});
    }
    return inputs;
  }

  worker::Job OrderFor(const Job& job) const override {
    const records::Link& link = job.task.link();
    worker::Job order;
    order.set_target(job.task.target());
    *order.mutable_options() = job.task.options();
    order.mutable_link()->set_inputs(link.inputs_size());
    order.mutable_link()->set_lto(link.lto());
    order.mutable_link()->set_to_ptx(link.to_ptx());
    return order;
  }

  // Links that start with the same fragment are relatives, whatever follows.
  Digest HistoryKeyOf(const records::Task& task) const override {
    const auto& inputs = task.link().inputs();
    return Hasher()
        .Field("link history", inputs.empty() ? "" : FileNameOf(inputs[0].name()))
        .Finish();
  }

  Digest SubjectOf(const records::Task& task) const override {
    Hasher hasher;
    for (const records::LinkInput& input : task.link().inputs()) {
      hasher.Field("input", input.digest());
    }
    return hasher.Finish();
  }

  // Inputs that are named as files may all have changed. A library's own names say nothing.
  bool AreRelated(const records::Task& before, const records::Task& after,
                  const BlobReader& /*read*/) const override {
    return std::ranges::any_of(after.link().inputs(), [&](const records::LinkInput& is) {
      return std::ranges::any_of(before.link().inputs(), [&](const records::LinkInput& was) {
        const absl::string_view name = FileNameOf(is.name());
        return was.digest() == is.digest() ||
               (FileNameOf(was.name()) == name && absl::StrContains(name, '.'));
      });
    });
  }

  std::vector<std::string*> MakersIn(records::Task& task) const override {
    std::vector<std::string*> recipes;
    for (records::LinkInput& input : *task.mutable_link()->mutable_inputs()) {
      if (!input.recipe().empty()) recipes.push_back(input.mutable_recipe());
    }
    return recipes;
  }

  void Compare(const records::Task& before, const records::Task& after,
               Differences& found) const override {
    const records::Link& was = before.link();
    const records::Link& is = after.link();
    found.CompareContents(ContentsOf(was), ContentsOf(is));
    if (was.lto() != is.lto()) found.Add("another setting for LTO");
    if (was.to_ptx() != is.to_ptx()) found.Add("another kind of output");
  }

  absl::StatusOr<v1::BuildRequest> RequestFor(const records::Recipe& recipe, const Arch& target,
                                              const v1::ToolchainChoice& toolchain,
                                              const RecipeReader& read) const override {
    const records::Link& stored = recipe.task().link();
    v1::BuildRequest request;
    v1::LinkRequest& link = *request.mutable_link();
    for (const records::LinkInput& input : stored.inputs()) {
      v1::Fragment& fragment = *link.add_fragments();
      fragment.set_name(input.name());
      if (input.recipe().empty()) {
        fragment.mutable_code()->set_digest(input.digest());
      } else if (const std::optional<records::Recipe> source = read(input.recipe())) {
        RestoreSource(*source, link.fragments_size() - 1, *fragment.mutable_source(), request);
      } else {
        return absl::NotFoundError(absl::StrCat("the recipe of ", input.name(), " was evicted"));
      }
    }
    link.add_targets(target.Name());
    link.set_format(stored.to_ptx() ? v1::FORMAT_PTX : v1::FORMAT_UNSPECIFIED);
    *link.mutable_toolchain() = toolchain;
    *link.mutable_options() = recipe.task().options();
    link.set_lto(stored.lto());
    return request;
  }
};

}  // namespace

const Tool& NvJitLinkTool() {
  static const NvJitLink tool;
  return tool;
}

}  // namespace cubind
