#include "cache/bucket/courier/credential_sources.h"

#include <aws/common/date_time.h>
#include <aws/common/uri.h>

#include <chrono>
#include <future>

#include "base/plain/environment.h"
#include "base/plain/files.h"
#include "cache/bucket/courier/profile.h"

namespace cubind::courier {
namespace {

constexpr std::chrono::seconds kLongestCall{10};

Credentials Adopt(const aws_credentials* credentials) {
  return {credentials, aws_credentials_release};
}

// Takes `made` over. `source` is for messages.
Credentials AskProvider(aws_credentials_provider* made, const std::string& source) {
  const std::string failure = "got no credentials from " + source;
  const Owned<aws_credentials_provider, aws_credentials_provider_release> provider(
      Checked(made, failure));
  using Promise = std::promise<std::pair<Credentials, int>>;
  const auto deliver = [](aws_credentials* credentials, int error, void* data) {
    const std::unique_ptr<Promise> promise(static_cast<Promise*>(data));
    aws_credentials_acquire(credentials);
    promise->set_value({Adopt(credentials), error});
  };
  auto* promise = new Promise;  // The library may call back after this has given up.
  auto future = promise->get_future();
  if (aws_credentials_provider_get_credentials(provider.get(), deliver, promise) != 0) {
    throw Unusable(failure + ": " + aws_error_str(aws_last_error()));
  }
  if (future.wait_for(kLongestCall) == std::future_status::timeout) {
    throw Unusable(failure + ": it does not answer");
  }
  const auto [credentials, error] = future.get();
  if (!credentials) throw Unusable(failure + ": " + aws_error_str(error));
  return credentials;
}

// For an STS that the library cannot reach. The call needs no signature.
Credentials AskNamedSts(Http& http, const std::string& url, const std::string& role,
                        const std::string& token_file, const std::string& session) {
  const std::string failure = "got no credentials for the web identity: ";
  const std::optional<Endpoint> sts = Endpoint::Parse(url);
  if (!sts) throw Unusable(failure + "write STS's endpoint as https://HOST[:PORT]");
  std::optional<std::string> token = ReadRegularFile(token_file);
  if (!token) throw Unusable(failure + "cannot read " + token_file);
  token->erase(token->find_last_not_of(" \r\n") + 1);
  const auto field = [](const std::string& name, const std::string& value) {
    return "&" + name + "=" + Encoded(value, aws_byte_buf_append_encoding_uri_param);
  };
  const std::string form = "Action=AssumeRoleWithWebIdentity&Version=2011-06-15" +
                           field("RoleArn", role) + field("WebIdentityToken", *token) +
                           field("RoleSessionName", session.empty() ? "cubind" : session);
  HttpRequest request("POST", *sts, "/", form);
  request.AddHeader("Content-Type", "application/x-www-form-urlencoded");
  const auto deadline = std::chrono::steady_clock::now() + kLongestCall;
  const HttpResponse response =
      http.Send(request, [&](uint64_t) { return std::chrono::steady_clock::now() < deadline; });
  if (response.status == 0) throw Unusable(failure + response.failure);

  const std::string end = response.Element("Expiration");
  const aws_byte_cursor end_text = Cursor(end);
  aws_date_time end_time;
  if (response.status != 200 ||
      aws_date_time_init_from_str_cursor(&end_time, &end_text, AWS_DATE_FORMAT_ISO_8601) != 0) {
    throw Unusable(failure + "STS answers " + std::to_string(response.status) + " " +
                   response.ErrorCode());
  }
  return Adopt(Checked(aws_credentials_new(Allocator(), Cursor(response.Element("AccessKeyId")),
                                           Cursor(response.Element("SecretAccessKey")),
                                           Cursor(response.Element("SessionToken")),
                                           aws_date_time_as_millis(&end_time) / 1000),
                       failure + "STS's answer"));
}

Credentials FromWebIdentity(Http& http, const Profile& profile, const std::string& token_file) {
  const std::string role = profile.Setting("AWS_ROLE_ARN", "role_arn");
  const std::string session = profile.Setting("AWS_ROLE_SESSION_NAME", "role_session_name");
  if (const std::string url = profile.EndpointOf("STS", "sts"); url.find("://") != url.npos) {
    return AskNamedSts(http, url, role, token_file, session);
  }
  const std::string region = profile.Region().empty() ? "us-east-1" : profile.Region();
  const aws_credentials_provider_sts_web_identity_options options{
      .bootstrap = http.bootstrap(),
      .config_profile_collection_cached = profile.collection(),
      .tls_ctx = http.tls(),
      .proxy_ev_settings = http.proxy(),
      .profile_name_override = Cursor(profile.name()),
      .region = Cursor(region),
      .role_arn = Cursor(role),
      .role_session_name = Cursor(session),
      .token_file_path = Cursor(token_file)};
  return AskProvider(aws_credentials_provider_new_sts_web_identity(Allocator(), &options),
                     "the web identity in " + token_file);
}

Credentials FromProfile(Http& http, const Profile& profile) {
  const std::string source = "the profile '" + profile.name() + "'";
  if (!profile.Get("sso_account_id").empty()) {
    const aws_credentials_provider_sso_options options{
        .profile_name_override = Cursor(profile.name()),
        .config_file_cached = profile.collection(),
        .bootstrap = http.bootstrap(),
        .tls_ctx = http.tls(),
        .proxy_ev_settings = http.proxy()};
    return AskProvider(aws_credentials_provider_new_sso(Allocator(), &options), source);
  }
  const aws_credentials_provider_profile_options options{
      .profile_name_override = Cursor(profile.name()),
      .profile_collection_cached = profile.collection(),
      .bootstrap = http.bootstrap(),
      .tls_ctx = http.tls(),
      .proxy_ev_settings = http.proxy()};
  return AskProvider(aws_credentials_provider_new_profile(Allocator(), &options), source);
}

// A container's and an instance's source are on the machine itself, so they take no proxy.
Credentials FromMachine(Http& http, const Profile& profile) {
  if (!Environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").empty() ||
      !Environment("AWS_CONTAINER_CREDENTIALS_FULL_URI").empty()) {
    const aws_credentials_provider_ecs_environment_options options{.bootstrap = http.bootstrap(),
                                                                   .tls_ctx = http.tls()};
    return AskProvider(aws_credentials_provider_new_ecs_from_environment(Allocator(), &options),
                       "the container's role");
  }
  if (profile.IsOn("AWS_EC2_METADATA_DISABLED", "disable_ec2_metadata")) {
    throw Unusable("found no credentials; set AWS_ACCESS_KEY_ID, AWS_PROFILE or a role");
  }
  const std::string endpoint =
      profile.Setting("AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint");
  const aws_credentials_provider_imds_options options{.bootstrap = http.bootstrap(),
                                                      .imds_endpoint = Cursor(endpoint)};
  return AskProvider(aws_credentials_provider_new_imds(Allocator(), &options),
                     "AWS's variables or files, nor from the instance's role");
}

}  // namespace

// The library takes the URL of STS for the name of a host, and always uses TLS and port 443.
void PointLibraryAtSts() {
  try {
    const std::optional<Endpoint> sts = Endpoint::Parse(Profile().EndpointOf("STS", "sts"));
    if (sts && sts->has_tls && sts->port == 443 && sts->path.empty()) {
      setenv("AWS_ENDPOINT_URL_STS", sts->host.c_str(), 1);
    }
  } catch (const Unusable&) {  // NOLINT(bugprone-empty-catch): the first request says so.
  }
}

Credentials FetchCredentials(Http& http) {
  if (!Environment("AWS_ACCESS_KEY_ID").empty()) {
    if (Environment("AWS_SECRET_ACCESS_KEY").empty()) {
      throw Unusable("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not");
    }
    const aws_credentials_provider_environment_options options{};
    return AskProvider(aws_credentials_provider_new_environment(Allocator(), &options),
                       "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  const Profile profile;
  const auto has = [&](const char* property) { return !profile.Get(property).empty(); };
  if (has("role_arn") && !has("web_identity_token_file")) return FromProfile(http, profile);
  if (const std::string token_file =
          profile.Setting("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
      !token_file.empty()) {
    return FromWebIdentity(http, profile, token_file);
  }
  if (has("aws_access_key_id") || has("credential_process") || has("sso_account_id")) {
    return FromProfile(http, profile);
  }
  return FromMachine(http, profile);
}

}  // namespace cubind::courier
