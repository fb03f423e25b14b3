#include "server/tool/term_diff.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/tool/plain_words.h"

namespace cubind {
namespace {

constexpr absl::string_view kOfDigest = "'s digest";

// An option such as -I can come more than once.
using Terms = std::map<std::string, std::set<std::string>>;

std::pair<std::string, std::string> NameAndValue(absl::string_view term) {
  if (absl::ConsumePrefix(&term, "--define-macro=")) {
    const std::pair<std::string, std::string> macro = absl::StrSplit(term, absl::MaxSplits('=', 1));
    return {"-D" + macro.first, macro.second};
  }
  const size_t digest = term.find(absl::StrCat(kOfDigest, "="));
  const size_t end = digest != term.npos ? digest + kOfDigest.size() : term.find('=');
  std::string name = absl::StrReplaceAll(term.substr(0, end), {{"=", " "}});
  if (absl::StartsWith(name, "$")) name = "the variable " + name.substr(1);
  return {name, std::string(end == term.npos ? "" : term.substr(end + 1))};
}

Terms TermsOf(const records::Task& task, bool are_notes) {
  Terms terms;
  for (const absl::string_view term : task.options()) {
    if (IsNote(term) != are_notes) continue;
    auto [name, value] = NameAndValue(term.substr(are_notes ? 1 : 0));
    terms[name].insert(std::move(value));
  }
  return terms;
}

std::vector<std::string> OnlyIn(const Terms& one, const Terms& other, const std::string& name) {
  const auto here = one.find(name);
  if (here == one.end()) return {};
  const auto there = other.find(name);
  std::vector<std::string> values(here->second.begin(), here->second.end());
  std::erase_if(values, [&](auto& v) { return there != other.end() && there->second.contains(v); });
  return values;
}

class TermDiff {
 public:
  TermDiff(const records::Task& before, const records::Task& after, Differences& found)
      : before_(before), after_(after), found_(found) {}

  void CompareTerms() {
    std::set<std::string> names;
    for (const Terms* terms : {&was_, &is_}) {
      for (const auto& [name, values] : *terms) names.insert(name);
    }
    for (const std::string& name : names) CompareTerm(name);
  }

  void CompareInputs() {
    if (before_.deposited().input() == after_.deposited().input()) return;
    const Terms old_notes = TermsOf(before_, true);
    std::vector<std::string> vague;
    bool has_said = false;
    for (const absl::string_view term : after_.options()) {
      if (!IsNote(term)) continue;
      const auto [name, value] = NameAndValue(term.substr(1));
      const auto old = old_notes.find(name);
      if (old == old_notes.end() || old->second.contains(value)) continue;
      if (IsDigest(value)) {
        vague.push_back(name);
      } else {
        found_.AddChange(name, *old->second.begin(), value);
        has_said = true;
      }
    }
    if (!has_said) found_.Add((vague.empty() ? "the source" : vague.front()) + " changed");
    for (size_t i = has_said ? 0 : 1; i < vague.size(); ++i) found_.AddUnspoken();
  }

 private:
  bool Differs(const std::string& name) const {
    return !OnlyIn(was_, is_, name).empty() || !OnlyIn(is_, was_, name).empty();
  }

  void CompareTerm(const std::string& name) {
    const std::vector<std::string> gone = OnlyIn(was_, is_, name);
    const std::vector<std::string> added = OnlyIn(is_, was_, name);
    if (gone.empty() && added.empty()) return;
    const std::string subject(absl::StripSuffix(name, kOfDigest));
    if (absl::StrContains(name, "'s key")) return found_.SetLastResort(name + " changed");
    if (subject != name && (Differs(subject) || Differs(subject + "'s version"))) return;
    if (subject != name && !gone.empty() && !added.empty()) return found_.Add(subject + " changed");
    if (gone.size() == 1 && added.size() == 1) return found_.AddChange(name, gone[0], added[0]);
    const bool is_repeated = was_.contains(name) && is_.contains(name);
    const auto whole = [&](const std::string& value) {
      return is_repeated && subject == name ? absl::StrCat(name, " ", value) : subject;
    };
    for (const std::string& value : added) found_.Add(whole(value) + " added");
    for (const std::string& value : gone) found_.AddRemoval(whole(value));
  }

  const records::Task& before_;
  const records::Task& after_;
  Differences& found_;
  const Terms was_ = TermsOf(before_, false);
  const Terms is_ = TermsOf(after_, false);
};

}  // namespace

void CompareDeposits(const records::Task& before, const records::Task& after, Differences& found) {
  // Another target brings other options, tools and code with it.
  Differences consequences(found.may_quote());
  TermDiff diff(before, after, before.target() == after.target() ? found : consequences);
  diff.CompareTerms();
  diff.CompareInputs();
  for (size_t i = 0; i < consequences.size(); ++i) found.AddUnspoken();
}

}  // namespace cubind
