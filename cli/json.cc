#include "cli/json.h"

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"

namespace cubind::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json JsonOf(const v1::EntryInfo& entry) {
  return {{"key", absl::BytesToHexString(entry.key())},
          {"tool", entry.tool()},
          {"name", entry.name()},
          {"arch", entry.target()},
          {"size_bytes", entry.size_bytes()},
          {"uses", entry.uses()},
          {"last_used", entry.last_used_unix_seconds()}};
}

Json JsonOf(const google::protobuf::RepeatedPtrField<v1::ShowResponse::Part>& parts) {
  Json list = Json::array();
  for (const v1::ShowResponse::Part& part : parts) {
    list.push_back(
        {{"name", part.name()},
         {"digest", part.digest().empty() ? Json() : Json(absl::BytesToHexString(part.digest()))}});
  }
  return list;
}

}  // namespace

std::string ResultsToJson(const std::vector<v1::Result>& results,
                          const std::vector<std::string>& paths) {
  Json list = Json::array();
  for (const v1::Result& result : results) {
    const std::string& path = paths[list.size()];
    Json names = Json::object();
    for (const v1::LoweredName& name : result.lowered_names())
      names[name.expression()] = name.name();
    list.push_back({{"arch", result.target()},
                    {"succeeded", result.succeeded()},
                    {"key", absl::BytesToHexString(result.key())},
                    {"origin", NameOf(result.origin())},
                    {"path", path.empty() ? Json() : Json(path)},
                    {"size_bytes", result.output().data().size()},
                    {"log", result.log()},
                    {"lowered_names", std::move(names)}});
  }
  return Dump({{"results", std::move(list)}});
}

std::string StatsToJson(const v1::Stats& stats) {
  Json json;
  for (int i = 0; i < v1::Stats::descriptor()->field_count(); ++i) {
    const google::protobuf::FieldDescriptor* field = v1::Stats::descriptor()->field(i);
    json[std::string(field->name())] =
        field->type() == google::protobuf::FieldDescriptor::TYPE_DOUBLE
            ? Json(v1::Stats::GetReflection()->GetDouble(stats, field))
            : Json(v1::Stats::GetReflection()->GetUInt64(stats, field));
  }
  return Dump(json);
}

std::string MissesToJson(const v1::ExplainResponse& misses) {
  Json list = Json::array();
  for (const v1::Miss& miss : misses.misses()) {
    list.push_back(
        {{"name", miss.name()},
         {"arch", miss.target()},
         {"client", miss.client()},
         {"unix_seconds", miss.unix_seconds()},
         {"reasons", std::vector<std::string>(miss.reasons().begin(), miss.reasons().end())}});
  }
  return Dump({{"misses", std::move(list)}});
}

std::string EntriesToJson(const v1::ListResponse& list) {
  Json entries = Json::array();
  for (const v1::EntryInfo& entry : list.entries()) entries.push_back(JsonOf(entry));
  return Dump({{"entries", std::move(entries)}});
}

std::string EntryToJson(const v1::ShowResponse& shown) {
  Json json = JsonOf(shown.entry());
  json["origin"] = NameOf(shown.entry().origin());
  json["place"] = shown.entry().place();
  json["is_served"] = shown.is_served();
  if (!shown.is_served()) json["why_not_served"] = shown.why_not_served();
  json["toolchain"] = shown.toolchain();
  json["build_seconds"] = shown.build_seconds();
  json["options"] = std::vector<std::string>(shown.options().begin(), shown.options().end());
  json["inputs"] = JsonOf(shown.inputs());
  Json& files = json["files"] = JsonOf(shown.files());
  for (int i = 0; i < shown.files_size(); ++i) {
    files[i]["exists"] = shown.files(i).kind() != v1::FILE_KIND_MISSING;
  }
  json["outputs"] = JsonOf(shown.outputs());
  Json& names = json["lowered_names"] = Json::object();
  for (const v1::LoweredName& name : shown.lowered_names()) names[name.expression()] = name.name();
  json["log"] = shown.log();
  return Dump(json);
}

std::string NameOf(v1::Origin origin) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Origin_Name(origin), "ORIGIN_"));
}

}  // namespace cubind::cli
