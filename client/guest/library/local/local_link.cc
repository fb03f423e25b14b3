#include <cstdio>

#include "base/link/link_library.h"
#include "base/plain/option_words.h"
#include "client/guest/library/local/fresh_library.h"
#include "client/guest/library/local/imports.h"
#include "client/guest/library/local/local_job.h"
#include "client/guest/library/local/local_options.h"

namespace cubind {
namespace {

// A standard error for one nvJitLink alone, since the real one is the program's.
class Complaints {
 public:
  Complaints() {
    if (stream_ == nullptr) throw std::bad_alloc();
    setvbuf(stream_, nullptr, _IONBF, 0);
  }
  Complaints(const Complaints&) = delete;
  ~Complaints() { std::fclose(stream_); }

  // This must outlive the library.
  void ListenTo(const FreshLibrary& library) {
    ReplaceImports(library.handle(), {{"stderr", static_cast<const void*>(&stream_)}});
  }
  std::string Take() { return std::exchange(text_, ""); }

 private:
  static ssize_t Append(void* text, const char* data, size_t size) {
    static_cast<std::string*>(text)->append(data, size);
    return static_cast<ssize_t>(size);
  }

  std::string text_;
  FILE* stream_ = fopencookie(&text_, "w", {.write = Append});
};

linking::Linked Run(const std::string& nvjitlink, linking::LinkOrder order) {
  Complaints complaints;
  const FreshLibrary library(nvjitlink);
  complaints.ListenTo(library);
  const linking::LinkLibrary linker(library.handle());
  if (!linker.problem().empty()) throw Error(ErrorCode::kFailedPrecondition, linker.problem());
  return linker.Link(std::move(order), [&] { return complaints.Take(); });
}

}  // namespace

Built LinkLocally(const LinkWork& link, std::vector<std::string> inputs, const LocalJob& job) {
  const LocalOptions options(link.options);
  options.CheckTarget(job.target);
  for (const std::string& word : options.words) {
    if (!HandsLinkerAFile(word)) continue;
    throw Error(ErrorCode::kInvalidArgument,
                Concat("the option '", word, "' is refused: it would read or write a file"));
  }
  const bool to_ptx = job.format == Format::kPtx || job.target.is_virtual ||
                      std::ranges::any_of(options.words, AsksLinkerForPtx);
  linking::LinkOrder order{.target = job.target,
                           .options = options.words,
                           .may_add_lto = link.allows_lto,
                           .to_ptx = to_ptx,
                           .inputs = std::move(inputs)};
  for (const FragmentWork& fragment : link.fragments) order.names.push_back(fragment.name);

  auto [verdict, log, code] = Run(job.toolkit.nvjitlink, std::move(order));
  using Verdict = linking::Linked::Verdict;
  if (verdict == Verdict::kBadInput) throw Error(ErrorCode::kInvalidArgument, log);
  if (verdict == Verdict::kSucceeded && code.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "with these options, the link gives no code of that format");
  }
  return {.target = job.target.Text(),
          .succeeded = verdict == Verdict::kSucceeded,
          .format = to_ptx ? Format::kPtx : Format::kCubin,
          .data = std::move(code),
          .log = std::move(log)};
}

}  // namespace cubind
