#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/text.h"

namespace cubind {
namespace {

spdlog::logger& Logger() {
  static auto* logger =
      new spdlog::logger("cubind", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return *logger;
}

void Log(spdlog::level::level_enum level, absl::string_view message) {
  const std::string line = Printable(message);
  Logger().log(level, spdlog::string_view_t(line));
  Logger().flush();
}

}  // namespace

void LogInfo(absl::string_view message) { Log(spdlog::level::info, message); }
void LogWarning(absl::string_view message) { Log(spdlog::level::warn, message); }
void LogError(absl::string_view message) { Log(spdlog::level::err, message); }

void LogToFile(const std::string& path) {
  Logger().sinks().clear();
  try {
    Logger().sinks().push_back(
        std::make_shared<spdlog::sinks::rotating_file_sink_mt>(path, 4 << 20, 1));
  } catch (const spdlog::spdlog_ex&) {  // NOLINT(bugprone-empty-catch): a daemon can do without.
  }
}

}  // namespace cubind
