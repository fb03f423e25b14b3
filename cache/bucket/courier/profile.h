#pragma once

#include <aws/sdkutils/aws_profile.h>

#include <string>

#include "cache/bucket/courier/aws.h"

namespace cubind::courier {

// AWS's two files as they are now, and the profile that AWS_PROFILE chooses in them.
class Profile {
 public:
  // Throws Unusable if AWS_PROFILE names one that is not there.
  Profile();

  const std::string& name() const { return name_; }
  aws_profile_collection* collection() const { return collection_.get(); }

  // These give "" for what is not set.
  std::string Get(const char* property, const char* sub_property = nullptr) const;
  // The variable, or else the property.
  std::string Setting(const char* variable, const char* property) const;
  std::string Region() const;
  // The URL that stands in for AWS's own. The service is given as in a variable, and as in a file.
  std::string EndpointOf(const std::string& variable_suffix, const char* service) const;

  bool IsOn(const char* variable, const char* property) const;

 private:
  std::string name_;
  Owned<aws_profile_collection, aws_profile_collection_release> collection_;
  const aws_profile* profile_ = nullptr;
};

}  // namespace cubind::courier
