#include "client/guest/library/builder.h"

#include "base/plain/environment.h"
#include "base/plain/strings.h"
#include "client/guest/library/checks.h"
#include "client/guest/library/driver/process_claim.h"
#include "client/wire/tally.h"

namespace cubind {
namespace {

// A child has the sockets and locks of its parent's requests, but not the threads.
constinit ProcessClaim requests;

// How long a service that could not be had is left alone.
constexpr std::chrono::seconds kFallbackPeriod(30);

InProcess InProcessOfVariable() {
  const std::string value = Lowered(Environment("CUBIND_IN_PROCESS"));
  if (value.empty() || value == "fallback") return InProcess::kFallback;
  if (value == "always" || IsOn(value)) return InProcess::kAlways;
  if (value == "never" || value == "0") return InProcess::kNever;
  throw Error(ErrorCode::kInvalidArgument,
              Concat("CUBIND_IN_PROCESS is '", value, "'; write always, never or fallback"));
}

Settings SettingsOf(const ClientOptions& options) {
  return Settings{options.server,      options.token,      options.server_ca,
                  options.client_cert, options.client_key, options.fallback,
                  options.toolchain,   options.keep_paths, "",
                  options.allow_paths}
      .WithVariables();
}

void CheckSucceeded(const Work& work, const Built& built) {
  if (built.succeeded) return;
  const auto* source = std::get_if<SourceWork>(&work);
  throw Error(
      ErrorCode::kBuildFailed,
      Concat(source != nullptr ? source->name + " does not compile" : "the fragments do not link",
             " for ", built.target),
      built.log);
}

void AddNamesOfBinaries(const Work& work, std::vector<SymbolName>& names) {
  const auto* link = std::get_if<LinkWork>(&work);
  if (link == nullptr) return;
  for (const FragmentWork& fragment : link->fragments) {
    names.insert(names.end(), fragment.lowered_names.begin(), fragment.lowered_names.end());
  }
}

// For the --summary and --fail-on-miss of a `cubind run` around the program.
std::vector<Built> Counted(const Work& work, std::vector<Built> results) {
  using Kind = Tally::Kind;
  const std::string run = CountingRun();
  if (run.empty()) return results;
  const auto* source = std::get_if<SourceWork>(&work);
  std::vector<std::string> names;
  if (source != nullptr) {
    names.push_back(source->name);
  } else {
    for (const FragmentWork& part : std::get<LinkWork>(work).fragments) names.push_back(part.name);
  }
  for (const Built& built : results) {
    Kind kind = built.origin == Origin::kJoined ? Kind::kJoin : Kind::kHit;
    if (built.origin == Origin::kCompiled) kind = source != nullptr ? Kind::kCompile : Kind::kLink;
    AgentLine::Tell(SocketAddress(run), {kind, Join(names, " + "), "", built.seconds,
                                         source != nullptr ? kCompilerTool : kLinkerTool});
  }
  return results;
}

}  // namespace

Builder::Builder(const ClientOptions& options, const std::vector<std::string>& library_folders)
    : settings_(SettingsOf(options)),
      in_process_(options.in_process == InProcess::kDefault ? InProcessOfVariable()
                                                            : options.in_process),
      service_(settings_, library_folders),
      local_(settings_.toolchain, library_folders) {}

std::vector<Built> Builder::Build(const Order& order, const Work& work) {
  if (!requests.Claim()) ThrowInherited("cubind");
  std::vector<Built> results = BuildAnywhere(order, work);
  for (Built& built : results) {
    CheckSucceeded(work, built);
    AddNamesOfBinaries(work, built.lowered_names);
  }
  return results;
}

std::vector<Built> Builder::BuildAnywhere(const Order& order, const Work& work) {
  if (in_process_ != InProcess::kAlways && Clock::now() >= fallen_back_until_.load()) {
    try {
      return Counted(work, service_.Build(order, work));
    } catch (const DeclinedRequest&) {
      if (!MayFallBack()) throw;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable || !MayFallBack()) throw;
      fallen_back_until_ = Clock::now() + kFallbackPeriod;
    }
  }
  std::vector<Built> results = Counted(work, local_.Build(order, work));
  for (Built& built : results) built.origin = Origin::kInProcess;
  return results;
}

bool Builder::MayFallBack() const {
  return in_process_ != InProcess::kNever &&
         (settings_.server.empty() || settings_.fallback == "local");
}

}  // namespace cubind
