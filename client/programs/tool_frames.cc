#include "client/programs/tool_frames.h"

#include "base/plain/coder.h"

namespace cubind::programs {

bool Fields(Is<FileAccess> auto& access, auto& coder) {
  return coder(access.kind, access.path, access.found);
}

bool Fields(Is<ToolCall> auto& call, auto& coder) {
  return coder(call.tool, call.program, call.file_system, call.working_directory, call.arguments,
               call.environment, call.terminal_width);
}

bool Fields(Is<OutputFile> auto& file, auto& coder) {
  return coder(file.path, file.manner, file.content);
}

bool Fields(Is<ToolOutputs> auto& outputs, auto& coder) {
  return coder(outputs.files, outputs.out, outputs.err);
}

bool Fields(Is<ToolOrder> auto& order, auto& coder) {
  return coder(order.kind, order.outputs, order.environment);
}

bool Fields(Is<ToolStep> auto& step, auto& coder) {
  return coder(step.program, step.arguments, step.reach, step.variables);
}

bool Fields(Is<Intermediate> auto& file, auto& coder) { return coder(file.name, file.content); }

bool Fields(Is<ToolReport> auto& report, auto& coder) {
  return coder(report.obstacle, report.outputs, report.accesses, report.steps, report.intermediates,
               report.seconds, report.status, report.has_left_processes);
}

namespace {

// Changes with the format, and differs from that of the shim's frames.
constexpr uint32_t kToolFormat = 0xcb1d1002;

template <typename Message>
std::optional<Message> Decode(std::string_view frame) {
  uint32_t format = 0;
  Message message;
  if (!FieldReader(frame)(format) || format != kToolFormat ||
      !DecodeFields(frame, format, message)) {
    return std::nullopt;
  }
  return message;
}

}  // namespace

std::string Encode(const ToolCall& call) { return EncodeFields(kToolFormat, call); }
std::string Encode(const ToolOrder& order) { return EncodeFields(kToolFormat, order); }
std::string Encode(const ToolReport& report) { return EncodeFields(kToolFormat, report); }

std::optional<ToolCall> DecodeToolCall(std::string_view frame) {
  std::optional<ToolCall> call = Decode<ToolCall>(frame);
  return call && !call->arguments.empty() ? call : std::nullopt;
}

std::optional<ToolOrder> DecodeToolOrder(std::string_view frame) {
  std::optional<ToolOrder> order = Decode<ToolOrder>(frame);
  if (order && order->kind > ToolOrder::Kind::kLast) order.reset();
  return order;
}

std::optional<ToolReport> DecodeToolReport(std::string_view frame) {
  return Decode<ToolReport>(frame);
}

}  // namespace cubind::programs
