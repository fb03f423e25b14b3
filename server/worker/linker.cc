#include "server/worker/linker.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "server/worker/channel.h"
#include "server/worker/shared_library.h"

namespace cubind::worker {
namespace {

constexpr char kTrialPtx[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry trial() { ret; }\n";

// Collects what is written to standard error.
class StandardErrorCapture {
 public:
  StandardErrorCapture() : file_(memfd_create("stderr", MFD_CLOEXEC)), saved_(dup(STDERR_FILENO)) {
    is_active_ = saved_.valid() && dup2(file_.get(), STDERR_FILENO) >= 0;
  }
  ~StandardErrorCapture() { dup2(saved_.get(), STDERR_FILENO); }

  bool is_active() const { return is_active_; }

  // What has come since the last call.
  std::string Take() {
    std::fflush(stderr);
    std::string text(std::max<off_t>(lseek(file_.get(), 0, SEEK_END) - taken_, 0), '\0');
    text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), taken_), 0));
    taken_ += std::ssize(text);
    return text;
  }

 private:
  UniqueFd file_;
  UniqueFd saved_;
  bool is_active_ = false;
  off_t taken_ = 0;
};

}  // namespace

absl::StatusOr<Linker> Linker::Load(const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(void* library, OpenLibrary(path));
  const Linker linker(library);
  if (!linker.library_.problem().empty()) {
    return absl::FailedPreconditionError(linker.library_.problem());
  }
  Job trial;
  trial.set_target("sm_90");
  const Product product = linker.Link(trial, {kTrialPtx});
  if (product.succeeded()) return linker;
  return absl::FailedPreconditionError("a trial link failed: " + product.done.log());
}

Product Linker::Link(const Job& job, std::vector<std::string> inputs) const {
  linking::LinkOrder order{.target = TargetName::Parse(job.target()),
                           .options = {job.options().begin(), job.options().end()},
                           .may_add_lto = job.link().lto() == v1::LTO_UNSPECIFIED,
                           .to_ptx = job.link().to_ptx(),
                           .drops_byte_order_marks = job.link().lto() != v1::LTO_AS_OPTIONS,
                           .inputs = std::move(inputs)};
  if (!order.target.problem.empty()) return Product::Failure(Done::BAD_INPUT, order.target.problem);
  for (size_t i = 0; i < order.inputs.size(); ++i) order.names.push_back(FragmentPlaceholder(i));

  StandardErrorCapture capture;
  if (!capture.is_active()) return Product::Failure(Done::FAULT, "cannot capture standard error");
  linking::Linked linked = library_.Link(std::move(order), [&] { return capture.Take(); });
  using Verdict = linking::Linked::Verdict;
  if (linked.verdict != Verdict::kSucceeded) {
    return Product::Failure(
        linked.verdict == Verdict::kBadInput ? Done::BAD_INPUT : Done::CODE_ERROR, linked.log);
  }
  Product product;
  product.done.set_log(std::move(linked.log));
  product.AddOutput(job.link().to_ptx() ? v1::FORMAT_PTX : v1::FORMAT_CUBIN,
                    std::move(linked.code));
  return product;
}

}  // namespace cubind::worker
