#include "cache/bucket/courier/s3.h"

#include <aws/auth/signable.h>
#include <aws/auth/signing.h>
#include <aws/auth/signing_result.h>
#include <aws/common/uri.h>

#include <ctime>

namespace cubind::courier {
namespace {

// Once for the region and once for the clock.
constexpr int kMaxCorrections = 2;
// Stores allow from 5 to 15 minutes.
constexpr int64_t kHarmlessClockError = 240;

bool IsRegion(const std::string& text) {
  return !text.empty() && text.size() <= 64 &&
         text.find_first_not_of(
             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") == text.npos;
}

BucketPlace PlaceOf(const std::string& bucket, const Profile& profile) {
  const std::string url = profile.EndpointOf("S3", "s3");
  BucketPlace place{
      .bucket = bucket,
      .region = profile.Region().empty() ? "us-east-1" : profile.Region(),
      .named = Endpoint::Parse(url),
      .addressing_style = profile.Get("s3", "addressing_style"),
      .uses_fips = profile.IsOn("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"),
      .uses_dual_stack = profile.IsOn("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint")};
  if (!url.empty() && !place.named) {
    throw Unusable("write its endpoint (AWS_ENDPOINT_URL) as https://HOST[:PORT], or with http://");
  }
  if (!IsRegion(place.region)) throw Unusable("AWS_REGION is not the name of a region");
  return place;
}

std::optional<int64_t> SecondsOf(const std::string& date) {
  const aws_byte_cursor text = Cursor(date);
  aws_date_time time;
  if (date.empty() || aws_date_time_init_from_str_cursor(&time, &text, AWS_DATE_FORMAT_RFC822) != 0)
    return std::nullopt;
  return aws_date_time_as_millis(&time) / 1000;
}

void Sign(const HttpRequest& request, const Credentials& credentials, const std::string& region,
          int64_t now) {
  aws_signing_config_aws config{.config_type = AWS_SIGNING_CONFIG_AWS,
                                .algorithm = AWS_SIGNING_ALGORITHM_V4,
                                .signature_type = AWS_ST_HTTP_REQUEST_HEADERS,
                                .region = Cursor(region),
                                .service = Cursor("s3"),
                                .signed_body_header = AWS_SBHT_X_AMZ_CONTENT_SHA256,
                                .credentials = credentials.get()};
  aws_date_time_init_epoch_secs(&config.date, static_cast<double>(now));
  const Owned<aws_signable, aws_signable_destroy> signable(
      aws_signable_new_http_request(Allocator(), request.message()));
  struct Signing {
    aws_http_message* message;
    bool is_done;
  } signing{request.message(), false};
  const auto apply = [](aws_signing_result* result, int error, void* data) {
    auto& own = *static_cast<Signing*>(data);
    own.is_done = error == 0 &&
                  aws_apply_signing_result_to_http_request(own.message, Allocator(), result) == 0;
  };
  // With credentials at hand, it calls back before it returns.
  aws_sign_request_aws(Allocator(), signable.get(),
                       reinterpret_cast<const aws_signing_config_base*>(&config), apply, &signing);
  if (!signing.is_done) throw Unusable("cannot sign a request with its credentials");
}

}  // namespace

S3::S3(const std::string& bucket, const Profile& profile)
    : place_(PlaceOf(bucket, profile)), http_(profile.Setting("AWS_CA_BUNDLE", "ca_bundle")) {}

BucketPlace S3::place() {
  const std::scoped_lock lock(mutex_);
  return place_;
}

HttpResponse S3::Send(const ObjectRequest& request, const BucketPlace& place, int64_t clock_error,
                      const Http::Watch& watch) {
  HttpRequest message(request.method, place.Locate(),
                      "/" + Encoded(request.key, aws_byte_buf_append_encoding_uri_path),
                      request.body);
  if (!request.condition.empty()) message.AddHeader(request.condition, request.condition_value);
  Sign(message, credentials_.Get(), place.region, std::time(nullptr) + clock_error);
  return http_.Send(message, watch);
}

ObjectReply S3::Perform(const ObjectRequest& request, const Http::Watch& watch) {
  HttpResponse response;
  for (int corrections = 0; corrections <= kMaxCorrections; ++corrections) {
    const BucketPlace assumed = place();
    const int64_t assumed_error = clock_error_;
    response = Send(request, assumed, assumed_error, watch);
    if (response.status < 300 || response.status > 403) break;

    std::string region = response.headers["x-amz-bucket-region"];
    if (region.empty()) region = response.Element("Region");
    const std::optional<int64_t> now = SecondsOf(response.headers["date"]);
    const int64_t error = now ? *now - std::time(nullptr) : assumed_error;
    if (IsRegion(region) && region != assumed.region) {
      const std::scoped_lock lock(mutex_);
      place_.region = region;
    } else if (std::abs(error - assumed_error) > kHarmlessClockError) {
      clock_error_ = error;
    } else {
      break;
    }
  }

  ObjectReply reply{.status = response.status, .error = response.failure};
  if (std::abs(clock_error_) > kHarmlessClockError) {
    reply.remark = std::string("this host's clock is minutes or more ") +
                   (clock_error_ > 0 ? "behind" : "ahead of") +
                   " the store's; going by the store's";
  }
  if (response.status >= 300) {
    reply.error = response.ErrorCode();
    const bool is_refusal = response.status >= 400 && response.status <= 403;
    if (is_refusal && reply.error != "AccessDenied") credentials_.Doubt();
    return reply;
  }
  const std::optional<int64_t> now = SecondsOf(response.headers["date"]);
  const std::optional<int64_t> written = SecondsOf(response.headers["last-modified"]);
  reply.age_seconds = now && written ? *now - *written : INT32_MAX;
  reply.etag = response.headers["etag"];
  reply.body = std::move(response.body);
  return reply;
}

}  // namespace cubind::courier
