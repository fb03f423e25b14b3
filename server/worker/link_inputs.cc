#include "server/worker/link_inputs.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "server/worker/channel.h"
#include "server/worker/container.h"

namespace cubind::worker {
namespace {

// PTX and LTO-IR link upward. A cubin does so only within its major version.
bool Fits(const Image& image, const Arch& target) {
  if (image.architecture == 0) return true;
  return image.architecture <= target.number &&
         (image.kind != FragmentKind::kCubin || image.architecture / 10 == target.major());
}

std::string BuiltFor(const std::vector<Image>& images) {
  std::set<std::string> targets;
  std::set<std::string> releases;
  for (const Image& image : images) {
    if (image.architecture != 0) targets.insert(Arch{image.architecture, image.suffix}.Name());
    if (!image.release.empty()) releases.insert(image.release);
  }
  if (targets.empty()) return "";
  return absl::StrCat(absl::StrJoin(targets, ", "), releases.empty() ? "" : " by CUDA ",
                      absl::StrJoin(releases, ", "));
}

std::string DescribeMisfit(const std::vector<Image>& images, const Arch& target) {
  std::set<std::string> built_for;
  for (const Image& image : images) built_for.insert(Arch{image.architecture, image.suffix}.Name());
  return absl::StrCat("was built for ", absl::StrJoin(built_for, ", "), " and cannot link for ",
                      target.Name(), "; build it for ", target.Name(),
                      ", or as PTX or LTO-IR for that or a lower target");
}

void SurveyOne(const std::string& label, bool is_library, const std::vector<Image>& images,
               const Arch& target, InputSurvey& survey) {
  const auto has_fitting = [&](FragmentKind kind, bool is_relocatable) {
    return std::ranges::any_of(images, [&](const Image& image) {
      return image.kind == kind && image.is_relocatable == is_relocatable && Fits(image, target);
    });
  };
  const bool has_ltoir = has_fitting(FragmentKind::kLtoIr, true);
  const bool has_cubin = has_fitting(FragmentKind::kCubin, true);
  const bool has_ptx = has_fitting(FragmentKind::kPtx, true);
  // A library gives only the members that are needed, so it may hold others, and it does not
  // decide about LTO while it has machine code too.
  const bool is_usable = has_ltoir || has_cubin || (is_library && has_ptx);
  survey.wants_lto |= has_ltoir && !(is_library && has_cubin);

  if (images.empty()) {
    absl::StrAppend(&survey.dropped, label, "has no device code\n");
  } else if (!is_usable && has_fitting(FragmentKind::kCubin, false)) {
    absl::StrAppend(&survey.dropped, label,
                    "is not relocatable, and would be dropped; build it with -rdc=true\n");
  } else if (!is_usable && !has_ptx) {
    absl::StrAppend(&survey.misfits, label, DescribeMisfit(images, target), "\n");
  }
}

}  // namespace

absl::StatusOr<InputSurvey> SurveyInputs(const std::vector<std::string>& inputs,
                                         const Arch& target) {
  InputSurvey survey;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string label = absl::StrCat("fragment ", i + 1, " (", FragmentPlaceholder(i), ") ");
    const absl::StatusOr<std::vector<Image>> images = InspectFragment(inputs[i]);
    if (!images.ok())
      return absl::InvalidArgumentError(absl::StrCat(label, images.status().message()));
    SurveyOne("error: " + label, KindOfFragment(inputs[i]) == FragmentKind::kLibrary, *images,
              target, survey);
    survey.built_for.push_back(BuiltFor(*images));
  }
  return survey;
}

}  // namespace cubind::worker
