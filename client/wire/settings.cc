#include "client/wire/settings.h"

#include "base/plain/environment.h"
#include "base/plain/strings.h"

namespace cubind {
namespace {

constexpr Settings::Row kSettingRows[] = {
    {&Settings::server, "CUBIND_SERVER", "--server", "ADDRESS",
     "unix:PATH, tls://HOST:PORT, tcp://HOST:PORT, or a list of replicas with commas; "
     "CUBIND_TOKEN has its token"},
    {&Settings::token, "CUBIND_TOKEN"},
    {&Settings::server_ca, "CUBIND_SERVER_CA", "--server-ca", "FILE",
     "The authority behind the server's certificate"},
    {&Settings::client_cert, "CUBIND_CLIENT_CERT", "--client-cert", "FILE",
     "This client's certificate, for mutual TLS"},
    {&Settings::client_key, "CUBIND_CLIENT_KEY", "--client-key", "FILE", "Its private key"},
    {&Settings::fallback, "CUBIND_FALLBACK", "--fallback", "local",
     "Use your own daemon when the server cannot be reached, or lacks your toolchain"},
    {&Settings::toolchain, "CUBIND_USE_TOOLCHAIN", "--use-toolchain", "PIN",
     "A version such as 12.9, an id, or a folder"},
    {&Settings::keep_paths, "CUBIND_KEEP_PATHS", "--keep-paths", "",
     "Share no result with another folder, whatever it holds"},
    {&Settings::accept, "CUBIND_ACCEPT", "--accept", "paths,framework-keys",
     "paths: take results that hold another checkout's folders, in __FILE__, asserts and debug "
     "information. framework-keys: share torch.compile's graphs by PyTorch's own key"},
    {&Settings::allow_paths, "CUBIND_ALLOW_PATH", "--allow-path", "PATH",
     "A file or folder that the server may be given; may be repeated"},
};

constexpr std::string_view kAcceptSeparators = ", ";
constexpr std::string_view kAcceptPaths = "paths";
// The adapter for PyTorch reads this one.
constexpr std::string_view kAcceptFrameworkKeys = "framework-keys";

std::string AsText(const std::string& text) { return text; }
std::string AsText(bool is_on) { return is_on ? "1" : ""; }
std::string AsText(const std::vector<std::string>& paths) { return Join(paths, ":"); }

void Assign(std::string& field, std::string_view text) { field = text; }
void Assign(bool& field, std::string_view text) { field = IsOn(text); }
void Assign(std::vector<std::string>& field, std::string_view text) {
  for (const std::string_view path : Pieces(text, ":")) field.emplace_back(path);
}

}  // namespace

std::span<const Settings::Row> Settings::Rows() { return kSettingRows; }

Settings Settings::WithVariables() const {
  Settings filled = *this;
  for (const Row& row : Rows()) {
    const auto fill = [&](auto field) {
      if (AsText(filled.*field).empty()) Assign(filled.*field, Environment(row.variable));
    };
    std::visit(fill, row.field);
  }
  return filled;
}

void Settings::Export() const {
  for (const Row& row : Rows()) {
    const std::string text =
        std::visit([&](auto field) { return AsText(this->*field); }, row.field);
    text.empty() ? unsetenv(row.variable) : setenv(row.variable, text.c_str(), 1);
  }
}

std::string Settings::Problem() const {
  for (const std::string_view word : Pieces(accept, kAcceptSeparators)) {
    if (word == kAcceptPaths || word == kAcceptFrameworkKeys) continue;
    return Concat("--accept (CUBIND_ACCEPT) takes '", kAcceptPaths, "' and '", kAcceptFrameworkKeys,
                  "', not '", word, "'");
  }
  return "";
}

bool Settings::accepts_paths() const {
  return !keep_paths && std::ranges::count(Pieces(accept, kAcceptSeparators), kAcceptPaths) > 0;
}

}  // namespace cubind
