// What shows only in a process of its own: the settings, the cache between runs, and the end of `main`.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/text.hpp"
#include "support/arrays.hpp"
#include "support/build.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

// ThreadSanitizer starts a thread of its own along with a program's second.
#if defined(__SANITIZE_THREAD__)
constexpr int sanitizer_threads = 1;
#elif defined(__has_feature)
constexpr int sanitizer_threads = __has_feature(thread_sanitizer);
#else
constexpr int sanitizer_threads = 0;
#endif

/// The output of tests/programs/probe.cpp. `setup` is the start of its command line.
std::string probe(const std::string& setup, const std::string& arguments = "") {
  const Outcome outcome = run_command(setup + " " + program("probe") + " " + arguments);
  EXPECT_EQ(outcome.status, outcome.output.starts_with("error") ? 1 : 0) << setup << "\n" << outcome.output;
  return outcome.output;
}

std::string line_of(const std::string& output, const std::string& word) {
  const std::size_t start = output.find(word + " ");
  return start == std::string::npos ? "no " + word + " in " + output
                                    : output.substr(start, output.find('\n', start) - start);
}

WEFT_SUITE(Processes);

TEST_P(Processes, ShareKernelsThroughACacheWhoseFaultsChangeNoResult) {
  const ScratchFolder folder;
  const std::string setup = cat("WEFT_DEVICE=", GetParam(), " WEFT_CACHE_DIR=", shell_word(folder / "cache"));
  std::string beside;
  std::thread other([&] { beside = probe(setup); });
  const std::string cold = probe(setup), results = line_of(cold, "results");
  other.join();
  ASSERT_THAT(results, testing::StartsWith("results 0x"));
  if (GetParam().starts_with("cuda")) {
    EXPECT_THAT(cold, HasSubstr("shuts down once main has returned"));
  } else {
    const bool interprets = GetParam().starts_with("cpu") || GetParam().starts_with("reference");
    EXPECT_THAT(cold, testing::AllOf(HasSubstr("at exit 21"),
                                     HasSubstr(interprets ? "and then 22" : "once main has returned")));
  }
  EXPECT_THAT(beside, HasSubstr(results));
  if (GetParam().starts_with("reference")) return;  // an interpreter has nothing to keep
  EXPECT_THAT(probe(setup), testing::AllOf(HasSubstr(results), HasSubstr("compiles 0\n")));

  const std::vector<fs::path> entries = folder.files();
  ASSERT_GE(entries.size(), 3);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    std::string content = read_file(entries[i]);
    content[content.size() / 2] ^= 1;
    std::ofstream(entries[i], std::ios::binary) << (i % 3 == 0 ? content : content.substr(0, i % 3 == 1 ? 0 : 100));
  }
  EXPECT_THAT(probe(setup), testing::AllOf(HasSubstr(results), Not(HasSubstr("compiles 0\n"))));
  EXPECT_THAT(probe(setup), HasSubstr("compiles 0\n"));
}

TEST(OpenCl, EndsCleanlyWithWorkQueuedAndThenCompilesNothing) {
  if (std::ranges::none_of(devices(), [](const Device& each) { return each.spec() == "opencl:0"; }))
    GTEST_SKIP() << "there is no OpenCL device";
  const ScratchFolder folder;
  const std::string line = cat("WEFT_DEVICE=opencl:0 WEFT_CACHE_DIR=", shell_word(folder / "weft"),
                               " POCL_CACHE_DIR=", shell_word(folder / "pocl"), ' ', program("leave_work_queued"));
  const Outcome cold = run_command(line), warm = run_command(line);
  EXPECT_EQ(cold.status, 0);
  EXPECT_THAT(cold.output, testing::ContainsRegex("compiles: [1-9]"));
  EXPECT_EQ(warm.status, 0);
  EXPECT_THAT(warm.output, HasSubstr("compiles: 0"));
}

TEST(Settings, ACacheThatCannotBeWrittenChangesNoResult) {
  const ScratchFolder folder;
  const auto with_cache = [](const fs::path& path) { return "WEFT_DEVICE=cpu WEFT_CACHE_DIR=" + shell_word(path); };
  const std::string results = line_of(probe("WEFT_DEVICE=cpu"), "results");
  EXPECT_THAT(probe(with_cache(folder.write("file", "") / "cache")), HasSubstr(results));
  EXPECT_THAT(probe("trap '' XFSZ; ulimit -f 0; " + with_cache(folder / "full")), HasSubstr(results));
  EXPECT_THAT(probe("WEFT_CACHE_BYTES=0 " + with_cache(folder / "off")), HasSubstr(results));
  EXPECT_THAT(folder.files(), testing::ElementsAre(folder / "file"));
}

TEST(Settings, TheNumberOfThreadsChangesNoBit) {
  const std::string alone = probe("WEFT_DEVICE=cpu WEFT_THREADS=1", "3000001");
  const std::string five = probe("WEFT_DEVICE=cpu WEFT_THREADS=5", "3000001");
  EXPECT_EQ(line_of(five, "results"), line_of(alone, "results"));
  if (!fs::exists("/proc/self/task")) GTEST_SKIP() << "this system does not list a process's threads";
  EXPECT_EQ(line_of(alone, "threads"), "threads 1");
  EXPECT_EQ(line_of(five, "threads"), cat("threads ", 5 + sanitizer_threads));
}

TEST(Settings, DumpShowsWhatWasAskedEvenOfACachedKernel) {
  EXPECT_THAT(probe("WEFT_DEVICE=cpu WEFT_DUMP="), Not(HasSubstr("----")));
  EXPECT_THAT(probe("WEFT_DEVICE=cpu WEFT_DUMP=ir,asm"),
              testing::AllOf(HasSubstr("---- IR of"), HasSubstr("---- assembly of"), Not(HasSubstr("---- source of"))));
  EXPECT_THAT(probe("WEFT_DEVICE=cpu WEFT_DUMP=source"), HasSubstr("---- source of"));
}

TEST_P(Processes, ProfileListsEachKernelAndTransferAndChangesNoResult) {
  const std::string setup = cat("WEFT_DEVICE=", GetParam(), " WEFT_PROFILE="), plain = probe(setup + "0");
  EXPECT_THAT(plain, Not(HasSubstr("profile")));
  const std::string totals = probe(setup + "1"), number = " +[0-9]+\\.[0-9]{3}";
  EXPECT_THAT(totals, testing::AllOf(HasSubstr(line_of(plain, "results")), Not(HasSubstr("  launch "))));
  EXPECT_THAT(totals, testing::ContainsRegex(cat("\n +1", number, number, number, "  [^ ]+ \"scan\": \\[[0-9]+\\]\n")));
  EXPECT_THAT(totals, testing::ContainsRegex(cat("\n +2", number, " +4", number, "  [^ ]+ to the host\n")));
  EXPECT_THAT(probe(setup + "2"),
              testing::AllOf(HasSubstr("  compile "), HasSubstr("  launch "), HasSubstr(", 4 bytes")));
}

TEST(Profile, NamesRegionsOperationsAndTheLoopsOfVmap) {
  const std::string profile = run_command("WEFT_DEVICE=reference WEFT_PROFILE=1 " + program("labelled")).output;
  EXPECT_THAT(profile, testing::ContainsRegex("\n +4 [^\n]*\\[3, 2\\] in training/totals\n"));
  EXPECT_THAT(profile, testing::ContainsRegex("\n +3 [^\n]* in vmap's loop over kernel \"doubling\""));
  EXPECT_THAT(profile, HasSubstr("tanh"));
}

TEST(Settings, ABadOneIsNamed) {
  EXPECT_THAT(probe("WEFT_THREADS=many"), HasSubstr("error WEFT_THREADS is \"many\""));
  EXPECT_THAT(probe("WEFT_DUMP=all"), HasSubstr("error WEFT_DUMP"));
  EXPECT_THAT(probe("WEFT_DEVICE=tpu"), HasSubstr("error WEFT_DEVICE"));
}

}  // namespace
}  // namespace weft::test
