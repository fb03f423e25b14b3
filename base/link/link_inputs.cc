#include "base/link/link_inputs.h"

#include <algorithm>
#include <set>

#include "base/link/container.h"
#include "base/plain/bytes.h"

namespace cubind::linking {
namespace {

// PTX and LTO-IR link upward. A cubin does so only within its major version.
bool Fits(const Image& image, const TargetName& target) {
  if (image.architecture == 0) return true;
  return image.architecture <= target.number &&
         (image.kind != FragmentKind::kCubin || image.architecture / 10 == target.number / 10);
}

std::string BuiltFor(const std::vector<Image>& images) {
  std::set<std::string> targets;
  std::set<std::string> releases;
  for (const Image& image : images) {
    if (image.architecture != 0)
      targets.insert(TargetName{image.architecture, image.suffix}.Text());
    if (!image.release.empty()) releases.insert(image.release);
  }
  if (targets.empty()) return "";
  return Concat(Join(targets, ", "), releases.empty() ? "" : " by CUDA ", Join(releases, ", "));
}

std::string DescribeMisfit(const std::vector<Image>& images, const TargetName& target) {
  std::set<std::string> built_for;
  for (const Image& image : images)
    built_for.insert(TargetName{image.architecture, image.suffix}.Text());
  return Concat("was built for ", Join(built_for, ", "), " and cannot link for ", target.Text(),
                "; build it for ", target.Text(),
                ", or as PTX or LTO-IR for that or a lower target");
}

void SurveyOne(const std::string& label, bool is_library, const std::vector<Image>& images,
               const TargetName& target, InputSurvey& survey) {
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
    survey.dropped += Concat(label, "has no device code\n");
  } else if (!is_usable && has_fitting(FragmentKind::kCubin, false)) {
    survey.dropped +=
        Concat(label, "is not relocatable, and would be dropped; build it with -rdc=true\n");
  } else if (!is_usable && !has_ptx) {
    survey.misfits += Concat(label, DescribeMisfit(images, target), "\n");
  }
}

}  // namespace

InputSurvey SurveyInputs(const std::vector<std::string>& inputs,
                         const std::vector<std::string>& names, const TargetName& target) {
  InputSurvey survey;
  for (size_t i = 0; i < inputs.size() && survey.unreadable.empty(); ++i) {
    const std::string label = Concat("fragment ", i + 1, " (", names[i], ") ");
    try {
      const std::vector<Image> images = InspectFragment(inputs[i]);
      SurveyOne("error: " + label, KindOfFragment(inputs[i]) == FragmentKind::kLibrary, images,
                target, survey);
      survey.built_for.push_back(BuiltFor(images));
    } catch (const UnreadableData& error) {
      survey.unreadable = label + error.what();
    }
  }
  return survey;
}

}  // namespace cubind::linking
