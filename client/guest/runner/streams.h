#pragma once

#include <array>
#include <optional>

#include "client/wire/tool_messages.h"

namespace cubind::runner {

// The width of this process's standard error, or -1 if that is no terminal.
int TerminalWidth();

// Takes a copy of what a tool prints, while passing it on as it comes. Where the caller's standard
// error is a terminal, the tool's is one too, so that its messages have their colours.
class Streams {
 public:
  static std::optional<Streams> Open(bool is_shown);

  // In the tool's process: makes them its standard output and error.
  bool Attach() const;
  // Each process that has a copy of this object must call it, for the streams to end.
  void CloseToolsEnds() const;

  // Reads until `event` can be read or, with -1, until both streams have ended.
  void PumpUntil(int event, ToolOutputs& copy);
  // Has a process of its own pass on the rest, for a process that the tool left behind.
  void PumpInBackground();

 private:
  struct Stream {
    int ours = -1;
    int tools = -1;
  };

  std::array<Stream, 2> streams_;
  bool is_shown_ = true;
};

}  // namespace cubind::runner
