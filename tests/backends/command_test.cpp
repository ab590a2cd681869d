// The `weft` command, and what shows only in a process of its own.
#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "support/arrays.hpp"
#include "support/build.hpp"
#include "support/scratch.hpp"

namespace weft {
namespace {

using test::Outcome;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

bool has_opencl() {
  return std::ranges::any_of(devices(), [](const Device& each) { return each.spec() == "opencl:0"; });
}

class Command : public testing::Test {
 protected:
  void SetUp() override {
    if (test::run_command("test -x " + test::program("weft")).status != 0) GTEST_SKIP() << "the command was not built";
  }

  static Outcome run(const std::string& arguments, const std::string& before = "") {
    return test::run_command(cat(before, ' ', test::program("weft"), ' ', arguments));
  }
};

TEST_F(Command, ListsDevicesAndWhyABackEndHasNone) {
  const Outcome listed = run("devices --json", "WEFT_OPENCL_LIBRARY=no-such-file");
  EXPECT_EQ(listed.status, 0);
  EXPECT_THAT(listed.output, AllOf(testing::StartsWith("{"), HasSubstr("\"spec\": \"cpu\""),
                                   HasSubstr("\"name\": \"opencl\""), HasSubstr("OpenCL"), Not(HasSubstr("opencl:0"))));
}

TEST_F(Command, NamesWhatIsWrongWithItsArguments) {
  for (const auto& [arguments, words] : {std::pair("", "subcommand"), std::pair("check cuda:99", "cuda:99"),
                                         std::pair("check reference --only nothing", "nothing"),
                                         std::pair("bench reference,fast", "fast"), std::pair("cache wipe", "wipe")}) {
    const Outcome refused = run(arguments);
    EXPECT_EQ(refused.status, 2) << arguments;
    EXPECT_THAT(refused.output, HasSubstr(words));
  }
}

TEST_F(Command, SkipsTheChecksThatASpecRulesOut) {
  const Outcome checked = run("check reference,no-f64,strict --only rounding --json");
  EXPECT_EQ(checked.status, 0);
  EXPECT_THAT(checked.output,
              AllOf(HasSubstr("\"passed\": 1"), HasSubstr("\"skipped\": 1"), HasSubstr("\"failed\": 0")));
}

TEST_F(Command, TimesAWorkloadWithinTheDevicesMemory) {
  const Outcome timed = run("bench cpu,memory=200000 --only copy");
  EXPECT_EQ(timed.status, 0);
  EXPECT_THAT(timed.output, AllOf(HasSubstr("4096"), HasSubstr("GB/s"), HasSubstr("percent of copy 100")));
}

TEST_F(Command, ClearsOnlyItsOwnFilesFromTheCache) {
  const test::ScratchFolder folder;
  folder.write(std::string(32, 'a') + ".kernel", "12345");
  const std::filesystem::path kept = folder.write("notes.txt", "mine");
  const std::string variable = "WEFT_CACHE_DIR=" + test::shell_word(folder.path());
  EXPECT_THAT(run("cache --json", variable).output, AllOf(HasSubstr("\"entries\": 1,"), HasSubstr("\"bytes\": 5,")));
  EXPECT_THAT(run("cache clear --json", variable).output, HasSubstr("\"removed\": 1"));
  EXPECT_THAT(folder.files(), testing::ElementsAre(kept));
}

TEST_F(Command, ChecksRusticlButNeverChoosesIt) {
  const std::string enabled = "RUSTICL_ENABLE=llvmpipe WEFT_DEVICE=";
  const Outcome listed = run("devices", enabled);
  const std::size_t name = listed.output.find("llvmpipe");
  if (name == std::string::npos) GTEST_SKIP() << "rusticl is not installed";
  const std::string spec = listed.output.substr(listed.output.rfind("opencl:", name), 8);
  EXPECT_THAT(listed.output.substr(listed.output.find("default device")), Not(HasSubstr(spec)));
  const Outcome checked = run("check --only kernel " + spec, enabled);
  EXPECT_EQ(checked.status, 0) << checked.output;
}

TEST(OpenCl, EndsCleanlyWithWorkQueuedAndThenCompilesNothing) {
  if (!has_opencl()) GTEST_SKIP() << "there is no OpenCL device";
  const test::ScratchFolder folder;
  const std::string line =
      cat("WEFT_DEVICE=opencl:0 WEFT_CACHE_DIR=", test::shell_word(folder / "weft"),
          " POCL_CACHE_DIR=", test::shell_word(folder / "pocl"), ' ', test::program("leave_work_queued"));
  const Outcome cold = test::run_command(line), warm = test::run_command(line);
  EXPECT_EQ(cold.status, 0);
  EXPECT_THAT(cold.output, testing::ContainsRegex("compiles: [1-9]"));
  EXPECT_EQ(warm.status, 0);
  EXPECT_THAT(warm.output, HasSubstr("compiles: 0"));
}

TEST(AbsentTargets, AreRefusedUnlessTheyNameAnArchitecture) {
  const Kernel kernel("k", [](Ref x) { x(0) = 1; });
  const Array x = empty({1}, f32, cpu());
  for (const char* unit :
       {"cuda:sm_", "cuda:sm_90x", "cuda:gfx90a", "hip:gfx9999", "hip:gfx90a gfx1010", "metal:apple0"}) {
    EXPECT_THAT([&] { kernel.inspect(unit, {{1}}, x); }, test::ThrowsWith<DeviceError>(std::strchr(unit, ':') + 1));
  }
}

TEST(AbsentTargets, HaveTheTypesOfTheirFamily) {
  const Kernel kernel("k", [](Ref x) { x(0) *= 3; });
  const Array x = empty({1}, i64, cpu());
  EXPECT_THAT(kernel.inspect("metal:apple7", {{1}}, x).emulated, testing::IsEmpty());
  EXPECT_THAT(kernel.inspect("metal:mac2", {{1}}, x).emulated, testing::ElementsAre(i64));
  EXPECT_THAT(kernel.inspect("metal:apple7,no-i64", {{1}}, x).emulated, testing::ElementsAre(i64));
}

TEST(AbsentTargets, FuseAProductThatOnlySumsUse) {
  const auto source = [](bool also_stored) {
    return Kernel("k",
                  [=](Ref x) {
                    const Value product = x(0) * x(1), other = x(2);
                    x(0) = other + product;
                    x(1) = other - product;
                    if (also_stored) x(2) = product;
                  })
        .inspect("metal:apple7", {{1}}, empty({3}, f32, cpu()))
        .source;
  };
  EXPECT_THAT(source(false), testing::ContainsRegex("fma.*fma"));
  EXPECT_THAT(source(true), Not(HasSubstr("fma")));
}

TEST(AbsentTargets, ShowTheSpillsOfAKernelWithTooManyValues) {
  const Kernel kernel("crowded", [](Ref x) {
    Values held;
    for (int i = 0; i < 200; ++i) held.push_back(x(global_id() + 1024 * i));
    for_(0, x.extent(0), [&](const Value& /*round*/) {
      for (std::size_t i = 0; i < held.size(); ++i) held[i] = held[i] * held[(i + 1) % held.size()] + 1;
    });
    for (int i = 0; i < 200; ++i) x(global_id() + 1024 * i) = held[static_cast<std::size_t>(i)];
  });
  for (const char* target : {"cuda:sm_90", "hip:gfx90a"}) {
    const KernelReport report = kernel.inspect(target, {{1024}, {1024}}, empty({200 * 1024}, f32, cpu()));
    if (!report.registers) GTEST_SKIP() << "the compiler for " << target << " is not installed";
    EXPECT_LE(*report.registers, 128) << target;
    EXPECT_GT(report.spill_bytes.value_or(0), 0) << target;
  }
}

}  // namespace
}  // namespace weft
