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
         {"unix_seconds", miss.unix_seconds()},
         {"reasons", std::vector<std::string>(miss.reasons().begin(), miss.reasons().end())}});
  }
  return Dump({{"misses", std::move(list)}});
}

std::string NameOf(v1::Origin origin) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Origin_Name(origin), "ORIGIN_"));
}

}  // namespace cubind::cli
