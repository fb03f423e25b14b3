#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "base/text.h"

namespace cubind::cli {
namespace {

constexpr char kClientGroup[] = "Reaching the service";

CLI::Option* Finish(CLI::Option* option, const std::string& type) {
  return option->type_name(type)->required(option->get_positional());
}

}  // namespace

CommandLine::CommandLine(const std::string& command, const std::string& description)
    : app_(std::make_unique<CLI::App>(description, "cubind " + command)) {
  app_->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

CommandLine::~CommandLine() = default;

void CommandLine::Add(const std::string& name, const std::string& type, std::string& value,
                      const std::string& help) {
  Finish(app_->add_option(name, value, help), type);
}

void CommandLine::Add(const std::string& name, const std::string& type,
                      std::vector<std::string>& values, const std::string& help) {
  const auto append = [&values](const std::vector<std::string>& given) {
    values.insert(values.end(), given.begin(), given.end());
  };
  CLI::Option* option = app_->add_option_function<std::vector<std::string>>(name, append, help);
  Finish(option, type)->take_all()->allow_extra_args(option->get_positional());
}

void CommandLine::Add(const std::string& name, const std::string& type, unsigned& value,
                      const std::string& help) {
  Finish(app_->add_option(name, value, help), type);
}

void CommandLine::AddSwitch(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag(name, value, help);
}

void CommandLine::AddRest(std::vector<std::string>& words, const std::string& help) {
  rest_ = &words;
  app_->footer(help + "\n");
}

void CommandLine::AddProgram(std::vector<std::string>& words, const std::string& help) {
  AddRest(words, help);
  rest_is_program_ = true;
}

void CommandLine::MarkStartOfProgram(Arguments& arguments) const {
  for (size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    if (!arguments[i].starts_with('-')) {
      arguments.insert(arguments.begin() + static_cast<ptrdiff_t>(i), "--");
      return;
    }
    const CLI::Option* flag = app_->get_option_no_throw(arguments[i]);
    if (flag != nullptr && flag->get_items_expected_max() > 0) ++i;
  }
}

std::optional<int> CommandLine::Parse(Arguments arguments) {
  AddClientFlags();
  if (rest_is_program_) MarkStartOfProgram(arguments);
  const auto dashes = std::ranges::find(arguments, "--");
  if (rest_ != nullptr && dashes != arguments.end()) {
    rest_->assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }
  try {
    std::ranges::reverse(arguments);
    app_->parse(arguments);
  } catch (const CLI::Success& help) {
    return app_->exit(help);
  } catch (const CLI::ParseError& error) {
    std::cerr << app_->get_name() << ": " << error.what() << "; see --help\n";
    return kWrongCall;
  }
  if (const std::string problem = settings_.Problem(); !problem.empty()) {
    std::cerr << app_->get_name() << ": " << Printable(problem) << "\n";
    return kWrongCall;
  }
  return std::nullopt;
}

void CommandLine::AddClientFlags() {
  app_->option_defaults()->group(kClientGroup);
  for (const Settings::Row& row : Settings::Rows()) {
    if (row.flag == nullptr) continue;
    const std::string help = Concat(row.help, " (", row.variable, ")");
    const auto add = [&]<typename Value>(Value Settings::*field) {
      if constexpr (std::is_same_v<Value, bool>) {
        AddSwitch(row.flag, settings_.*field, help);
      } else {
        Add(row.flag, row.value_name, settings_.*field, help);
      }
    };
    std::visit(add, row.field);
  }
}

}  // namespace cubind::cli
