#include "cache/bucket/courier/profile.h"

#include <strings.h>

#include "base/plain/environment.h"
#include "base/plain/files.h"

namespace cubind::courier {
namespace {

using Collection = Owned<aws_profile_collection, aws_profile_collection_release>;

Collection ReadProfiles(const OwnedString& path, aws_profile_source_type type) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = ReadRegularFile(Text(path.get())).value_or("");
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  text += '\n';
  const aws_byte_buf buffer = aws_byte_buf_from_array(text.data(), text.size());
  Collection profiles(aws_profile_collection_new_from_buffer(Allocator(), &buffer, type));
  if (!profiles) throw Unusable(Text(path.get()) + " is not in the form of AWS's files");
  return profiles;
}

std::string PropertyOf(const aws_profile* section, const char* name, const char* sub_name) {
  const aws_profile_property* property =
      section == nullptr ? nullptr : aws_profile_get_property(section, NewString(name).get());
  if (property == nullptr) return "";
  return Text(sub_name == nullptr
                  ? aws_profile_property_get_value(property)
                  : aws_profile_property_get_sub_property(property, NewString(sub_name).get()));
}

}  // namespace

Profile::Profile() : name_(Environment("AWS_PROFILE")) {
  if (name_.empty()) name_ = Environment("AWS_DEFAULT_PROFILE");
  if (name_.empty()) name_ = "default";
  const Collection config =
      ReadProfiles(OwnedString(aws_get_config_file_path(Allocator(), nullptr)), AWS_PST_CONFIG);
  const Collection credentials = ReadProfiles(
      OwnedString(aws_get_credentials_file_path(Allocator(), nullptr)), AWS_PST_CREDENTIALS);
  collection_.reset(
      Checked(aws_profile_collection_new_from_merge(Allocator(), config.get(), credentials.get()),
              "cannot read AWS's files"));
  profile_ = aws_profile_collection_get_profile(collection_.get(), NewString(name_).get());
  if (profile_ == nullptr && name_ != "default") {
    throw Unusable("AWS's files have no profile '" + name_ + "', which AWS_PROFILE names");
  }
}

std::string Profile::Get(const char* property, const char* sub_property) const {
  return PropertyOf(profile_, property, sub_property);
}

std::string Profile::Setting(const char* variable, const char* property) const {
  const std::string value = Environment(variable);
  return value.empty() ? Get(property) : value;
}

bool Profile::IsOn(const char* variable, const char* property) const {
  return strcasecmp(Setting(variable, property).c_str(), "true") == 0;
}

std::string Profile::Region() const {
  const std::string region = Environment("AWS_REGION");
  return region.empty() ? Setting("AWS_DEFAULT_REGION", "region") : region;
}

std::string Profile::EndpointOf(const std::string& variable_suffix, const char* service) const {
  if (IsOn("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls")) return "";
  const aws_profile* services = aws_profile_collection_get_section(
      collection_.get(), AWS_PROFILE_SECTION_TYPE_SERVICES, NewString(Get("services")).get());
  for (const std::string& url :
       {Environment(("AWS_ENDPOINT_URL_" + variable_suffix).c_str()),
        Environment("AWS_ENDPOINT_URL"), PropertyOf(services, service, "endpoint_url")}) {
    if (!url.empty()) return url;
  }
  return Get("endpoint_url");
}

}  // namespace cubind::courier
