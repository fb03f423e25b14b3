#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command_line.h"
#include "cli/json.h"
#include "client/service/connection.h"

namespace cubind::cli {
namespace {

// Names a topic on the first of its lines.
class Sheet {
 public:
  void Say(absl::string_view topic, absl::string_view text) {
    std::cout << absl::StrFormat("%-11s%s\n", topic == last_ ? "" : topic, Printable(text));
    last_ = topic;
  }

  void Say(absl::string_view topic, const v1::ShowResponse::Part& part) {
    Say(topic,
        absl::StrCat(absl::BytesToHexString(part.digest()).substr(0, 12), "  ", part.name()));
  }

 private:
  absl::string_view last_;
};

void Print(const v1::ShowResponse& shown) {
  const v1::EntryInfo& entry = shown.entry();
  Sheet sheet;
  sheet.Say("Key", absl::BytesToHexString(entry.key()));
  if (!shown.is_served()) {
    const std::string& why = shown.why_not_served();
    sheet.Say("Key", absl::StrCat("not served", why.empty() ? "" : ": ", why));
  }
  sheet.Say("Name", entry.name());
  sheet.Say("Tool", entry.tool());
  sheet.Say("Target", entry.target());
  if (!shown.toolchain().empty()) sheet.Say("Toolchain", shown.toolchain());
  sheet.Say("In", absl::StrCat(entry.place(), " (", NameOf(entry.origin()), ")"));
  sheet.Say("Uses", absl::StrCat(entry.uses()));
  if (entry.last_used_unix_seconds() > 0) {
    sheet.Say("Last used", absl::FormatTime("%Y-%m-%d %H:%M:%S",
                                            absl::FromUnixSeconds(entry.last_used_unix_seconds()),
                                            absl::LocalTimeZone()));
  }
  if (shown.build_seconds() > 0)
    sheet.Say("Built in", absl::StrFormat("%.3f s", shown.build_seconds()));
  sheet.Say("Size", FormatByteSize(entry.size_bytes()));
  for (const std::string& option : shown.options()) sheet.Say("Options", option);
  for (const auto& input : shown.inputs()) sheet.Say("Inputs", input);
  int others = 0;
  for (const auto& file : shown.files()) {
    if (file.digest().empty()) {
      ++others;
    } else {
      sheet.Say("Headers", file);
    }
  }
  if (others > 0) {
    sheet.Say("Headers", absl::StrCat("paths that it only looked for: ", others, " (see --json)"));
  }
  for (const auto& output : shown.outputs()) sheet.Say("Outputs", output);
  for (const v1::LoweredName& name : shown.lowered_names()) {
    sheet.Say("Names", absl::StrCat(name.expression(), " is ", name.name()));
  }
  if (shown.log().empty()) sheet.Say("Log", "(empty)");
  for (const absl::string_view text : absl::StrSplit(shown.log(), '\n', absl::SkipEmpty())) {
    sheet.Say("Log", text);
  }
}

}  // namespace

int Show(const Arguments& arguments) {
  CommandLine line("show", "Show an entry's recipe, headers, toolchain, uses and log.");
  std::string key;
  bool json = false;
  line.Add("KEY", "", key, "A key of `cubind list`, or any start of it that no other has");
  line.AddSwitch("--json", json, "Print JSON");
  if (const std::optional<int> code = line.Parse(arguments)) return *code;

  v1::ShowRequest request;
  request.set_key(absl::CHexEscape(absl::StripAsciiWhitespace(key)));
  const absl::StatusOr<v1::ShowResponse> shown = Connection(line.settings()).Show(request);
  if (!shown.ok()) return Fail(shown.status());
  if (json) {
    std::cout << EntryToJson(*shown);
  } else {
    Print(*shown);
  }
  return kDone;
}

}  // namespace cubind::cli
