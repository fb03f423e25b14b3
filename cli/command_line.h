#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "client/wire/settings.h"

namespace CLI {
class App;
}

namespace cubind::cli {

// The flags of one subcommand, beside those that every client has. It keeps CLI11, which is slow
// to compile, in one file.
class CommandLine {
 public:
  CommandLine(const std::string& command, const std::string& description);
  ~CommandLine();

  // A name without dashes is a required positional argument.
  void Add(const std::string& name, const std::string& type, std::string& value,
           const std::string& help);
  void Add(const std::string& name, const std::string& type, std::vector<std::string>& values,
           const std::string& help);
  void Add(const std::string& name, const std::string& type, unsigned& value,
           const std::string& help);
  void AddSwitch(const std::string& name, bool& value, const std::string& help);
  // Takes the words after "--".
  void AddRest(std::vector<std::string>& words, const std::string& help);
  // The same, but the first word that is no flag also starts them.
  void AddProgram(std::vector<std::string>& words, const std::string& help);

  // Returns an exit code if it printed the help or an error.
  std::optional<int> Parse(Arguments arguments);
  Settings& settings() { return settings_; }

 private:
  void AddClientFlags();
  void MarkStartOfProgram(Arguments& arguments) const;

  const std::unique_ptr<CLI::App> app_;
  Settings settings_ = Settings::FromEnvironment();
  std::vector<std::string>* rest_ = nullptr;
  bool rest_is_program_ = false;
};

}  // namespace cubind::cli
