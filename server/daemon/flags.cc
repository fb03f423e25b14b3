#include "server/daemon/flags.h"

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/plain/environment.h"
#include "base/status.h"
#include "base/units.h"
#include "cache/layers/shared_tier.h"

namespace cubind {
namespace {

constexpr absl::Duration kOnDemandIdleTimeout = absl::Minutes(30);

// --cache-size is CUBIND_CACHE_SIZE.
std::string VariableOf(const std::string& flag) {
  return "CUBIND_" + absl::AsciiStrToUpper(absl::StrReplaceAll(flag.substr(2), {{"-", "_"}}));
}

template <typename T>
T ValueOrThrow(const std::string& flag, absl::StatusOr<T> value) {
  if (value.ok()) return *std::move(value);
  throw CLI::ValidationError(absl::StrCat(flag, " (", VariableOf(flag), ")"),
                             std::string(value.status().message()));
}

absl::StatusOr<uint32_t> ParseCount(absl::string_view text) {
  uint32_t count = 0;
  if (absl::SimpleAtoi(text, &count) && count > 0 && count <= 1'000'000) return count;
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not a number from 1 to 1000000"));
}

absl::StatusOr<std::optional<uint64_t>> ParseSizeOrOff(absl::string_view text) {
  return text == "0" ? uint64_t{0} : ParseByteSize(text);
}

absl::StatusOr<std::string> ParseText(absl::string_view text) { return std::string(text); }

absl::StatusOr<std::optional<Address>> ParseHttpAddress(absl::string_view text) {
  const absl::string_view rest = absl::StripPrefix(text, "http://");
  const absl::StatusOr<Address> address =
      Address::Parse(absl::StrCat("tcp://", absl::StartsWith(rest, ":") ? "0.0.0.0" : "", rest));
  if (address.ok()) return *address;
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not HOST:PORT"));
}

// It is read again later, when a daemon started on demand has left its working directory.
absl::StatusOr<std::string> ParsePath(absl::string_view text) {
  std::error_code error;
  std::string path = std::filesystem::absolute(std::string(text), error);
  if (error) return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not a path"));
  return path;
}

// A message may quote a misplaced URL.
std::string WithoutPasswords(std::string message) {
  const size_t scheme = message.find("://");
  const size_t at = message.rfind('@');
  if (scheme == std::string::npos || at == std::string::npos || at < scheme) return message;
  return message.replace(scheme + 3, at - scheme - 3, "...");
}

// Declares flags, each with its variable.
class FlagSet {
 public:
  explicit FlagSet(CLI::App& app) : app_(app) {}

  template <typename T>
  using Parser = absl::StatusOr<T> (*)(absl::string_view);

  template <typename T>
  CLI::Option* Add(const std::string& flag, const std::string& type, T& value, Parser<T> parse,
                   const std::string& help) {
    const auto set = [flag, &value, parse](const std::string& text) {
      value = ValueOrThrow(flag, parse(text));
    };
    return app_.add_option_function<std::string>(flag, set, help)
        ->type_name(type)
        ->envname(VariableOf(flag));
  }

  void AddFile(const std::string& flag, std::string& value, const std::string& help) {
    Add(flag, "FILE", value, ParsePath, help);
  }

  void AddSwitch(const std::string& flag, bool& value, const std::string& help) {
    app_.add_flag(flag, value, help)->envname(VariableOf(flag));
  }

  void AddSize(const std::string& flag, uint64_t& value, const std::string& help) {
    Add(flag, "SIZE", value, ParseByteSize, help)
        ->default_str(absl::StrReplaceAll(FormatByteSize(value), {{" ", ""}}));
  }

  void AddCount(const std::string& flag, uint32_t& value, const std::string& help) {
    Add(flag, "N", value, ParseCount, help)->default_str(value == 0 ? "" : absl::StrCat(value));
  }

  // The flag may be repeated. Its variable holds a list.
  template <typename T>
  void AddList(const std::string& flag, const std::string& type, std::vector<T>& values,
               Parser<T> parse, const char* separators, const std::string& help) {
    const auto set = [=, &values](const std::vector<std::string>& texts) {
      const bool is_variable =
          texts.size() == 1 && texts[0] == Environment(VariableOf(flag).c_str());
      const std::vector<std::string> items =
          is_variable ? absl::StrSplit(texts[0], absl::ByAnyChar(separators), absl::SkipEmpty())
                      : texts;
      for (const std::string& item : items) values.push_back(ValueOrThrow(flag, parse(item)));
    };
    app_.add_option_function<std::vector<std::string>>(flag, set, help)
        ->type_name(type)
        ->allow_extra_args(false)
        ->envname(VariableOf(flag));
  }

 private:
  CLI::App& app_;
};

// A daemon started on demand has none of these, whatever the variables say.
void AddNetworkFlags(FlagSet& flags, Config& config) {
  flags.AddList("--listen", "ADDRESS", config.listen, Address::Parse, ",",
                "Listen on unix:PATH, tls://HOST:PORT or tcp://HOST:PORT too, beside the private "
                "socket in the cache folder; may be repeated");
  flags.Add("--http", "HOST:PORT", config.http, ParseHttpAddress,
            "Serve /metrics, /healthz and /readyz there, in plaintext and to anyone");
  Config::Security& security = config.security;
  flags.AddFile("--tls-cert", security.tls_cert, "The server's certificate, then its chain");
  flags.AddFile("--tls-key", security.tls_key, "Its private key");
  flags.AddFile("--tls-client-ca", security.tls_client_ca,
                "Over TLS, take only clients with a certificate from these authorities");
  flags.AddFile("--token-file", security.token_file,
                "Take only clients with one of these tokens, one on each line");
  flags.AddFile("--admin-token-file", security.admin_token_file,
                "Tokens that may also see and change what is in the cache, and stop the server");
  flags.AddFile("--deposit-token-file", security.deposit_token_file,
                "Tokens whose results of nvcc, ptxas and Triton are stored, and served to all");
  flags.Add("--socket-group", "GROUP", security.socket_group, ParseText,
            "Open the Unix sockets of --listen to this group, as clients");
  flags.AddSwitch("--insecure", security.insecure,
                  "Listen beyond loopback even without TLS or authentication");
}

void AddServiceFlags(FlagSet& flags, Config& config) {
  flags.Add("--cache-dir", "DIR", config.cache_folder, ParseText,
            "Where the cache lives (default: ~/.cache/cubind)");
  flags.AddSwitch("--cache-dir-unshared", config.is_cache_folder_unshared,
                  "Keep the database there even on a network file system: no other host uses it");
  flags.AddSize("--cache-size", config.cache_size, "Evict the least recently used beyond this");
  flags.Add("--pch-memory", "SIZE", config.pch_memory, ParseSizeOrOff,
            "Memory for precompiled headers, or 0 for none (default: a twelfth of the machine's or "
            "container's, at most 2GiB)");
  flags.AddCount("--workers", config.workers,
                 "Jobs to run at once (default: as the cores and the container's memory allow)");
  flags.AddSwitch("--no-compile-ahead", config.no_compile_ahead,
                  "Build nothing before it is asked for, and remember no program's order");
  flags.AddList("--toolchain", "DIR", config.toolchains, ParseText, ":,",
                "A CUDA toolkit to offer, from NVIDIA's installer, pip or conda, or a folder of "
                "such; may be repeated "
                "(default: the first one found)");
  flags.Add("--salt", "TEXT", config.salt, ParseText,
            "Part of every key: change it to start afresh");
  flags.Add("--idle-timeout", "TIME", config.idle_timeout, ParseTimeSpan,
            "Exit after this long with no request (default: never; 30m when started on demand)");
}

// A daemon started on demand gets these with each call.
void AddLayerFlags(FlagSet& flags, Config& config) {
  flags.AddList("--packs", "PATH", config.packs, ParsePath, ":",
                "Also serve from this pack, folder of packs, or read-only cache folder; may be "
                "repeated");
  flags.AddFile("--signing-key", config.signing_key,
                "Sign shared results and packs with this private key, and trust it");
  flags.AddFile("--trusted-keys", config.trusted_keys,
                "Take only the shared results and packs that one of these public keys has signed");
  Config::SharedCache& cache = config.shared_cache;
  flags.Add("--shared-cache", "URL", cache.url, ParseText,
            "Share results with other hosts: " + SharedTier::Usage());
  flags
      .Add("--shared-cache-size", "SIZE", cache.size, ParseText,
           "Evict the least recently used from a shared folder beyond this")
      ->default_str("10GiB");
  flags.AddFile("--shared-cache-secret-file", cache.secret_file,
                "Sign shared results and packs with this secret, and take no others");
  flags.AddFile("--shared-cache-password-file", cache.password_file,
                "The shared cache's password, in place of one in its URL");
  flags.AddFile("--shared-cache-ca", cache.ca,
                "The authority behind the shared cache's certificate (default: the system's)");
  flags.AddFile("--shared-cache-cert", cache.cert, "A certificate to show to the shared cache");
  flags.AddFile("--shared-cache-key", cache.key, "Its private key");
}

void AddLimitFlags(FlagSet& flags, Limits& limits) {
  flags
      .Add(
          "--job-timeout", "TIME", limits.job_timeout, ParseTimeSpan,
          "Time for one job, and the longest wait for another client or host that makes its result")
      ->default_str(absl::StrCat(absl::ToInt64Seconds(limits.job_timeout), "s"));
  flags.AddSize("--job-memory", limits.job_memory, "Memory for one job");
  flags.AddSize("--max-file-size", limits.max_file_size, "Size of one source, header or fragment");
  flags.AddSize("--max-request-size", limits.max_request_size,
                "Size of a request with all its files");
  flags.AddCount("--max-files", limits.max_files, "Headers in one compile");
  flags.AddCount("--max-fragments", limits.max_fragments, "Fragments in one link");
  flags.AddCount("--max-targets", limits.max_targets, "Targets in one request");
  flags.AddCount("--max-queue", limits.max_queue, "Jobs waiting for a worker");
}

}  // namespace

std::variant<Config, int> ParseFlags(int argc, char** argv) {
  // The arguments are those of `cubind serve ...`, so that ps shows what the user typed.
  std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words.front() == "serve") words.erase(words.begin());
  Config config;
  config.on_demand = std::erase(words, "--on-demand") > 0;
  if (config.on_demand) config.idle_timeout = kOnDemandIdleTimeout;

  CLI::App app("Run the compilation service in the foreground. It needs no GPU.", "cubind serve");
  FlagSet flags(app);
  if (!config.on_demand) AddNetworkFlags(flags, config);
  AddServiceFlags(flags, config);
  if (!config.on_demand) AddLayerFlags(flags, config);
  AddLimitFlags(flags, config.limits);
  try {
    std::reverse(words.begin(), words.end());
    app.parse(words);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    std::cerr << "cubind serve: " << WithoutPasswords(error.what()) << "\n";
    return 2;
  }
  return config;
}

}  // namespace cubind
