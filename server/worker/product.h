#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/plain/tool_outputs.h"
#include "protocol.pb.h"

namespace cubind::worker {

// What a job yields: its report, and the bytes of each output that the report lists.
struct Product {
  static Product Failure(Done::Verdict verdict, std::string log) {
    Product product;
    product.done.set_verdict(verdict);
    product.done.set_log(std::move(log));
    return product;
  }

  void AddOutput(v1::Format format, std::string data) {
    if (data.empty()) return;
    done.add_outputs(format);
    outputs.push_back(std::move(data));
  }

  bool succeeded() const { return done.verdict() == Done::SUCCEEDED; }

  Done done;
  std::vector<std::string> outputs;
};

}  // namespace cubind::worker
