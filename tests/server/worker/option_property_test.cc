// Random jobs in random order through one daemon, each compared with a fresh process.

#include <deque>
#include <functional>
#include <random>
#include <regex>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "tests/server/fragments.h"
#include "tests/server/worker/documented_options.h"

namespace cubind::test {
namespace {

// Its code changes with most options, and so shows one that an earlier job left behind.
constexpr char kWitness[] = R"(
#ifndef FACTOR
#define FACTOR 2
#endif
struct Block { float values[40]; };
__device__ int table[4] = {1, 2, 3, 4};
__device__ __noinline__ float Pick(Block block, int i) { return block.values[i]; }
extern "C" __global__ void witness(float* x, const float* y, int n, Block block) {
  int unused;
  float sum = Pick(block, n);
  for (int i = 0; i < n; ++i) sum += x[i] * y[i];
  switch (n) {
    case 0: sum /= y[1]; break;
    case 1: sum += table[threadIdx.x]; break;
    case 2: sum = sinf(sum); break;
    case 4: sum *= FACTOR; break;
    case 5: sum -= y[3]; break;
  }
  x[0] = sqrtf(sum);
}
)";

struct Trial {
  bool is_link = false;
  std::string target;
  std::vector<Words> options;
  // Of a link: whether its input is LTO-IR, or PTX.
  bool has_ltoir = true;
};

struct Served {
  BuildSpec spec;
  v1::Result result;
};

std::string OutputOf(const v1::Result& result, v1::Format format) {
  for (const v1::Output& output : result.other_outputs()) {
    if (output.format() == format) return output.data();
  }
  return result.output().format() == format ? result.output().data() : "";
}

std::string WithoutTimes(const std::string& log) {
  return std::regex_replace(log, std::regex("Compile time = .*"), "");
}

class OptionProperty : public ::testing::Test {
 protected:
  Words Targets() {
    Words targets;
    const v1::Description server = client_.Describe().value();
    for (const int number : server.toolchains(0).architectures()) {
      if (number >= 80 && number <= 120) targets.push_back(absl::StrCat("sm_", number));
      if (number == 90 || number == 100 || number == 120) targets.push_back(targets.back() + "a");
    }
    return targets;
  }

  // The long form has every pair of an option and a target. The quick one has each option once.
  std::deque<Trial> MakeTrials() {
    const Words targets = Targets();
    std::deque<Trial> trials;
    for (const bool is_link : {false, true}) {
      std::vector<Words> options = is_link ? NvJitLinkOptions() : NvrtcOptions();
      for (int round = 0; round < Times(1, static_cast<int>(targets.size())); ++round) {
        std::ranges::shuffle(options, random_);
        for (auto next = options.begin(); next != options.end();) {
          const auto first = std::exchange(
              next, next + std::min<ptrdiff_t>(options.end() - next, Times(4, 2) + Pick(3)));
          trials.push_back(
              {is_link, targets[Times(Pick(targets.size()), round)], {first, next}, Pick(3) > 0});
        }
      }
    }
    std::ranges::shuffle(trials, random_);
    return trials;
  }

  // Each of these returns whether the job succeeded.
  bool Run(const Trial& trial) {
    Words words;
    for (const Words& option : trial.options)
      words.insert(words.end(), option.begin(), option.end());
    SCOPED_TRACE(absl::StrCat("job ", ++jobs_, ": ", trial.is_link ? "link" : "compile", " for ",
                              trial.target, " ", absl::StrJoin(words, " ")));
    return trial.is_link ? Link(trial, words) : Compile(trial.target, words);
  }

  bool Compile(const std::string& target, Words options) {
    const std::string text = absl::StrCat(kWitness, "__device__ int job = ", jobs_, ";\n");
    BuildSpec spec = For(Text(text, options), target);
    spec.all_outputs = true;
    spec.working_directory = folder_.path();
    options.insert(options.begin(), "-arch=" + target);
    DirectResult direct;
    const std::optional<v1::Result> result = Ask(spec, [&] {
      return direct = CompileDirectly({.name = "k.cu",
                                       .text = text,
                                       .options = options,
                                       .folder = folder_.path(),
                                       .environment = {{"PWD", folder_.path()}}});
    });
    if (!result) return false;
    EXPECT_EQ(WithoutTimes(result->log()), WithoutTimes(direct.log));
    // LTO-IR holds paths, so it is judged by what it links to.
    const auto linked = [&](const std::string& ltoir) {
      return ltoir.empty() ? "" : LinkDirectly({ltoir}, {"-arch=" + target, "-lto", "-ptx"}).ptx;
    };
    EXPECT_EQ(linked(OutputOf(*result, v1::FORMAT_LTOIR)), linked(direct.ltoir));
    return true;
  }

  bool Link(const Trial& trial, Words options) {
    if (trial.has_ltoir && std::ranges::count(options, "-lto") == 0) options.emplace_back("-lto");
    // The second input makes the job new.
    const Words inputs = {
        trial.has_ltoir ? ltoir_ : ptx_,
        absl::StrCat(".version 7.0\n.target sm_80\n.address_size 64\n.global .u32 job = ", jobs_,
                     ";\n")};
    const bool to_ptx = std::ranges::count(options, "-ptx") > 0;
    LinkSpec link = LinkOf(to_ptx ? Words{inputs[0]} : inputs, options);
    link.lto = v1::LTO_AS_OPTIONS;
    options.insert(options.begin(), "-arch=" + trial.target);
    const auto oracle = [&] { return LinkDirectly(to_ptx ? Words{inputs[0]} : inputs, options); };
    return Ask(For(link, trial.target), oracle).has_value();
  }

  std::optional<v1::Result> Ask(const BuildSpec& spec,
                                const std::function<DirectResult()>& oracle) {
    DirectResult direct = oracle();
    const auto results = client_.Build(spec);
    const bool succeeded = results.ok() && results->at(0).succeeded();
    EXPECT_EQ(succeeded, direct.succeeded)
        << (results.ok() ? results->at(0).log() : results.status().ToString()) << direct.log;
    if (!succeeded) return std::nullopt;
    const v1::Result& result = results->at(0);
    const auto is_same = [&] {
      return OutputOf(result, v1::FORMAT_PTX) == direct.ptx &&
             OutputOf(result, v1::FORMAT_CUBIN) == direct.cubin;
    };
    // Two fresh processes can differ from each other: with --Ofast-compile=max, from sm_100 on,
    // the order of the globals follows their addresses. One of them must give our very bytes.
    if (!is_same()) ++unsteady_jobs_;
    for (int tries = 0; tries < 100 && !is_same(); ++tries) direct = oracle();
    EXPECT_TRUE(is_same()) << "ours:\n"
                           << OutputOf(result, v1::FORMAT_PTX) << "a fresh process's:\n"
                           << direct.ptx;
    served_.push_back({spec, result});
    return result;
  }

  int Pick(size_t count) { return static_cast<int>(random_() % count); }

  std::mt19937 random_{1};
  TempFolder folder_;
  TestDaemon daemon_{{"--workers", "1"}};
  Connection client_{daemon_.settings()};
  const std::string ltoir_ = CompileDirectly({"k.cu", kWitness, {"-arch=sm_80", "-dlto"}}).ltoir;
  const std::string ptx_ = CompileDirectly({"k.cu", kWitness, {"-arch=sm_80", "-rdc=true"}}).ptx;
  int jobs_ = 0;
  int unsteady_jobs_ = 0;
  std::vector<Served> served_;
};

TEST_F(OptionProperty, EveryJobGivesWhatAFreshProcessGivesWhateverRanBefore) {
  folder_.Write("include/extra.h", "#define FACTOR 7\n");
  std::set<std::string> pairs;
  std::set<std::string> unknown;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // Its output follows addresses, which a sanitizer's malloc makes the same in every fresh process.
  unknown.insert("--Ofast-compile=max");
#endif
  const std::string newest_target = Targets().back();
  for (std::deque<Trial> trials = MakeTrials(); !trials.empty() && !HasFailure();
       trials.pop_front()) {
    Trial trial = trials.front();
    const auto name_of = [&](const Words& option) {
      return absl::StrCat(trial.is_link ? "link " : "", absl::StrJoin(option, " "));
    };
    std::erase_if(trial.options,
                  [&](const Words& option) { return unknown.contains(name_of(option)); });
    if (Run(trial)) {
      for (const Words& option : trial.options) pairs.insert(name_of(option) + trial.target);
    } else if (trial.options.size() > 1 || !trial.has_ltoir) {
      // Some options do not go together, or are not in this release. Each then runs by itself.
      for (const Words& option : trial.options) {
        trials.insert(trials.begin() + 1, {trial.is_link, trial.target, {option}});
      }
    } else {
      ASSERT_EQ(trial.options.size(), 1U) << "a job without options failed";
      // One that only some targets refuse stays in play.
      const bool is_unknown = !Run({trial.is_link, "sm_90", trial.options}) &&
                              !Run({trial.is_link, newest_target, trial.options});
      if (is_unknown) unknown.insert(name_of(trial.options[0]));
    }
    if (Pick(2) == 0) {
      EXPECT_TRUE(Run({trial.is_link, trial.target}));
    }
  }

  std::ranges::shuffle(served_, random_);
  for (const auto& [spec, result] : served_) {
    const v1::Result hit = Build(client_, spec);
    EXPECT_EQ(hit.origin(), v1::ORIGIN_CACHE);
    EXPECT_THAT(hit, HasCode(result.output().data()));
  }
  std::cout << jobs_ << " jobs, " << pairs.size() << " pairs of an option and a target, on "
            << absl::StrJoin(Targets(), " ")
            << "\nJobs on which two fresh processes differed: " << unsteady_jobs_
            << "\nThis release refuses: " << absl::StrJoin(unknown, ", ") << "\n";
  // Even 12.0 knows most of them.
  EXPECT_GT(pairs.size(), 55U * Times(1, static_cast<int>(Targets().size())));
}

TEST_F(OptionProperty, AnOptionThatCannotBeServedIsRefusedByName) {
  for (const std::string& option : RefusedNvrtcOptions()) {
    EXPECT_THAT(client_.Build(For(Text(kSaxpy, {option, "--std=c++20"}))),
                FailsWith(absl::StatusCode::kInvalidArgument, option));
  }
}

TEST(DocumentedOptions, AreAllInTheLists) {
  std::string listed = absl::StrJoin(RefusedNvrtcOptions(), " ") + " --gpu-architecture -arch ";
  for (const auto& options : {NvrtcOptions(), NvJitLinkOptions()}) {
    for (const Words& option : options) absl::StrAppend(&listed, absl::StrJoin(option, " "), " ");
  }
  const std::regex item(R"(- \\c (-[-\w]+))");
  for (const char* header : {"nvrtc.h", "nvJitLink.h"}) {
    const std::string path =
        Execute({{"find", "-L", Toolkit(), "-name", header, "-print", "-quit"}}).out;
    const std::string text = Contents(path.substr(0, path.find('\n')));
    int count = 0;
    for (std::sregex_iterator match(text.begin(), text.end(), item), end; match != end; ++match) {
      EXPECT_TRUE(absl::StrContains(listed, match->str(1))) << header << " has " << match->str(1);
      ++count;
    }
    EXPECT_GT(count, 10) << header;
  }
}

}  // namespace
}  // namespace cubind::test
