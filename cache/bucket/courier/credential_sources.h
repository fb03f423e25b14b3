#pragma once

#include <aws/auth/credentials.h>

#include <memory>

#include "cache/bucket/courier/http.h"

namespace cubind::courier {

using Credentials = std::shared_ptr<const aws_credentials>;

// Call it before there are threads, since it sets a variable.
void PointLibraryAtSts();

// From the first source that is set up, in the order of AWS's tools. If that fails it throws
// Unusable, where the library's own chain would go on to the next, such as the machine's role.
Credentials FetchCredentials(Http& http);

}  // namespace cubind::courier
