// The CUDA, HIP and Metal back ends on stand-in drivers: their errors, memory and queues.
#include "backends/stand_in.hpp"

#include <cstdlib>
#include <map>
#include <thread>
#include <weft/ode.hpp>

#include "base/settings.hpp"
#include "runtime/inspect.hpp"
#include "runtime/launch.hpp"
#include "support/scratch.hpp"

#if WEFT_HAS_DLPACK
#include <dlpack/dlpack.h>
#endif

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs while the environment changes
namespace weft {
namespace {

using test::counting;
using test::HasElements;
using test::IsIdenticalTo;
using test::StandIn;
using test::ThrowsWith;
using testing::HasSubstr;

INSTANTIATE_TEST_SUITE_P(On, StandIn, testing::ValuesIn(test::stand_in_specs(false)), test::name_of_spec);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(StandIn);

TEST_P(StandIn, PassesTheCheckWithKernelsThatTheVendorsCompilerTakesWithoutSpills) {
  const test::ScratchFolder sources;
  const test::Outcome checked =
      command("WEFT_STAND_IN_SOURCES=" + test::shell_word(sources.path()), "check " + GetParam());
  ASSERT_EQ(checked.status, 0) << checked.output;
  if (vendor() == "metal") return;  // Apple's compiler runs on macOS alone

  ASSERT_GE(sources.files().size(), 50);
  const std::map<std::string, std::string> targets{
      {"cuda:0", "cuda:sm_80"}, {"cuda:1", "cuda:sm_90"}, {"hip:0", "hip:gfx90a"}, {"hip:1", "hip:gfx1010"}};
  std::string line = cat("env -u WEFT_NVRTC_LIBRARY -u WEFT_HIPRTC_LIBRARY ", test::program("measure_sources"), ' ',
                         targets.at(GetParam()));
  for (const std::filesystem::path& file : sources.files()) line += " " + test::shell_word(file);
  const test::Outcome measured = test::run_command(line);
  if (measured.status == 77) GTEST_SKIP() << "the check passed, but " << measured.output;
  EXPECT_EQ(measured.status, 0) << measured.output;
}

TEST_P(StandIn, ReportsExhaustedMemory) {
  inject("allocate");
  EXPECT_THAT([] { empty({50'000'000}).eval(); }, ThrowsWith<OutOfMemory>("200000000 bytes", GetParam()));
  expect_to_work(other());
  lift();
  expect_to_work(default_device());
}

TEST_P(StandIn, NamesTheLargestBufferThatItsDriverAllows) {
  if (vendor() != "metal") GTEST_SKIP() << "this driver has no such limit";
  EXPECT_THAT([] { empty({600'000'000}, u8).eval(); }, ThrowsWith<OutOfMemory>("536870912 in one array"));
}

TEST_P(StandIn, ReportsAFailedCompileWithTheLog) {
  const Kernel kernel("never \"built\"", [](Ref x) { x(global_id()) = 7; });
  const Array x = counting({2});
  inject("compile");
  EXPECT_THAT([&] { kernel({{2}}, x); }, ThrowsWith<CompileError>("never \"built\"", "an injected fault"));
  expect_to_work(other());
  lift();
  kernel({{2}}, x);
  EXPECT_THAT(x, HasElements(7, 7));
}

TEST_P(StandIn, ReportsARefusedLaunch) {
  const auto run = [] { (counting({3}, i32) * 2).to_vector<int>(); };
  inject("launch");
  if (vendor() == "metal") {  // which tells only afterwards
    EXPECT_THAT(run, ThrowsWith<OutOfMemory>("in a kernel"));
  } else {
    EXPECT_THAT(run, ThrowsWith<Unsupported>("refused to launch", "elementwise"));
  }
  expect_to_work(other());
  lift();
  expect_to_work(default_device());
}

TEST_P(StandIn, ReportsALostDevice) {
  inject("lose");
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([] { (counting({3}, i32) * 2).to_vector<int>(); }, ThrowsWith<DeviceError>("lost", "Stand-in"));
  }
  expect_to_work(other());
}

TEST_P(StandIn, RunsAKernelWithManyRegistersInSmallerGroups) {
  const Kernel kernel("crowded", [](Ref x) { x(global_id()) = global_id() + 1; });
  const Array x = zeros({4096}, i32).eval();
  inject("crowd");
  const std::string source = kernel.inspect(GetParam(), {{4096}}, x).source;
  EXPECT_THAT(source, testing::AnyOf(HasSubstr("bounds__(128)"), HasSubstr("threadgroup(128)")));
  kernel({{4096}}, x);
  EXPECT_EQ(x.to_vector<int>().back(), 4096);
}

TEST_P(StandIn, KeepsCopiesAndKernelsInOrder) {
  Array total = zeros({3}, i32);
  for (int i = 1; i <= 700; ++i) total += asarray(std::vector{i, 1, -i});
  EXPECT_THAT(total, HasElements(245350, 700, -245350));

  const Array moved = total(slice(1, none)).to(other());
  total += asarray(std::vector{1, 1, 1});  // must wait for the copy
  default_device().synchronize();
  EXPECT_THAT(moved, HasElements(700, -245350));
}

// The stand-ins read pinned memory only when a copy's turn comes. The larger sizes bypass the staging buffers, and the
// largest goes round the ring on the device.
TEST_P(StandIn, HasReadAPinnedArrayBeforeItIsWrittenAgain) {
  for (const std::int64_t count : {100, 1 << 18, 17 << 20}) {
    const Array pinned = empty_pinned({count}, i32, default_device());
    pinned.assign(1);
    const Array first = pinned.to(default_device());
    pinned.assign(2);
    const Array second = pinned.to(default_device());
    {
      const HostAccess<int> access(pinned);
      std::ranges::fill(access.span(), 3);
    }
    int* const lent = static_cast<int*>(native_buffer(pinned).handle);
    const Array third = pinned.to(default_device());
    lent[count - 1] = 4;
    for (const auto& [copy, value] : {std::pair(first, 1), {second, 2}, {third, 3}})
      EXPECT_THAT(all(copy.to(cpu()) == value), HasElements(1)) << count << " times " << value;
  }
}

TEST_P(StandIn, UploadsBesideAKernelThatStillReadsTheSameBlock) {
  const Array pinned = empty_pinned({1 << 15}, i32, default_device());
  pinned.assign(5);
  const Array doubled = (counting({1 << 15}, i32) * 2).eval();  // whose operand is free at once
  const Array uploaded = pinned.to(default_device());
  pinned.assign(6);  // which waits for the upload alone
  EXPECT_THAT(doubled(-1), HasElements(65534));
  EXPECT_THAT(uploaded(-1), HasElements(5));
}

TEST_P(StandIn, GivesAKernelAllTheLocalMemoryOfItsGpu) {
  const std::int64_t words = default_device().capabilities().local_bytes / 4 - 8;
  EXPECT_GT(words, vendor() == "cuda" ? 160 << 8 : 31 << 8);
  const Kernel kernel("roomy", [&](Ref out) {
    const Ref few = local_array({3}, i32), many = local_array({words}, i32);
    for_(local_id(), words, 3, [&](const Value& i) { many(i) = i; });
    few(local_id()) = 1;
    barrier();
    out(local_id()) = many(words - 1 - local_id()) + few(2 - local_id());
  });
  const Array out = zeros({3}, i32);
  kernel({{3}, {3}}, out);
  EXPECT_THAT(out, HasElements(words, words - 1, words - 2));
}

TEST_P(StandIn, TurnsEachOptionalPathOffWhenItIsAsked) {
  if (GetParam() != "cuda:0" && GetParam() != "hip:0") GTEST_SKIP() << "the first GPUs of CUDA and HIP have every path";
  const test::Outcome listed = command("WEFT_DISABLE='cublaslt, rocfft'", "devices");
  EXPECT_THAT(listed.output,
              HasSubstr(vendor() == "cuda" ? "WEFT_DISABLE names cublaslt" : "WEFT_DISABLE names rocfft"));
  for (const char* const cases : {"', long'", "pinned", "dense", "'two axes'", "rsqrt", "atomic", "local", "padded"}) {
    const test::Outcome checked = command("WEFT_DISABLE=all", cat("check --only ", cases, ' ', GetParam()));
    EXPECT_EQ(checked.status, 0) << checked.output;
  }
  EXPECT_THAT(command("WEFT_DISABLE=tiles", "check").output,
              HasSubstr("WEFT_DISABLE holds \"tiles\", but takes matrix-tiles"));
}

TEST_P(StandIn, CopiesToAPeerWithoutTheHost) {
  if (vendor() == "metal") GTEST_SKIP() << "Metal's devices exchange arrays through the host";
  const Array x = counting({4}, i32) * 2;
  reset_stats();
  const Array moved = x.to(other());
  EXPECT_EQ(stats().bytes_to_host, 0);
  EXPECT_THAT(moved, HasElements(0, 2, 4, 6));
}

TEST_P(StandIn, MakesItsDeviceCurrentForOtherCodeOnlyWhenAsked) {
  if (vendor() == "metal") GTEST_SKIP() << "this driver has no current device";
  const auto current = entry<int()>("stand_in_current_" + vendor());
  const int before = current();
  {
    const NativeContext context(default_device());
    expect_to_work(other());
    EXPECT_EQ(current(), GetParam().back() - '0');
  }
  EXPECT_EQ(current(), before);
}

#if WEFT_HAS_DLPACK
TEST_P(StandIn, WaitsForTheBorrowerOfAnArrayBeforeItsMemoryIsUsedAgain) {
  if (vendor() == "metal") GTEST_SKIP() << "this driver cannot wait for another's queue";
  const bool is_cuda = vendor() == "cuda";
  DLManagedTensor* const tensor = to_dlpack(asarray(std::vector{7}));
  const NativeContext context(default_device());
  void* stream = nullptr;
  int seen = 0;
  entry<int(void**, unsigned)>(is_cuda ? "cuStreamCreate" : "hipStreamCreateWithFlags")(&stream, 1);
  entry<int(void*, void*, std::size_t, void*)>(is_cuda ? "cuMemcpyDtoHAsync_v2" : "hipMemcpyDtoHAsync")(
      &seen, tensor->dl_tensor.data, sizeof seen, stream);
  tensor->deleter(tensor);
  EXPECT_THAT(asarray(std::vector{8}), HasElements(8));
  entry<int(void*)>(is_cuda ? "cuStreamSynchronize" : "hipStreamSynchronize")(stream);
  entry<int(void*)>(is_cuda ? "cuStreamDestroy_v2" : "hipStreamDestroy")(stream);
  EXPECT_EQ(seen, 7);
}

TEST_P(StandIn, PutsManagedMemoryOnTheDeviceThatIsWanted) {
  if (vendor() != "cuda") GTEST_SKIP() << "DLPack knows only CUDA's managed memory";
  const auto managed = [] {
    DLManagedTensor* const tensor = to_dlpack(asarray(std::vector{7}));
    tensor->dl_tensor.device = {kDLCUDAManaged, 0};
    return tensor;
  };
  EXPECT_EQ(from_dlpack(managed()).device(), default_device());
  EXPECT_EQ(from_dlpack(managed(), other()).device(), other());
}
#endif

TEST_P(StandIn, TakesAnOlderNvrtcForAGpuThatTheNewestHasDropped) {
  if (GetParam() != "cuda:0") GTEST_SKIP() << "this is not the older of NVIDIA's GPUs";
  const test::ScratchFolder toolkit;
  const std::filesystem::path folder = std::filesystem::path(toolkit.path()) / "lib64",
                              library = environment("WEFT_TEST_STAND_IN");
  std::filesystem::create_directory(folder);
  std::filesystem::copy_file(library, folder / "libnvrtc.so.12");
  const auto probe = [&] {
    return test::run_command(cat("env -u WEFT_NVRTC_LIBRARY WEFT_DEVICE=cuda:0 CUDA_HOME=",
                                 test::shell_word(toolkit.path()), ' ', test::program("probe")))
        .output;
  };
  EXPECT_THAT(probe(), HasSubstr("does not compile for sm_80"));
  std::filesystem::create_symlink(library, folder / "libnvrtc.so.11.2");
  EXPECT_THAT(probe(), HasSubstr("device cuda:0"));
}

TEST_P(StandIn, LeavesRocblasAloneOnAGpuThatItHasNoKernelsFor) {
  if (GetParam() != "hip:1") GTEST_SKIP() << "this GPU is not one that rocBLAS lacks";
  EXPECT_THAT(matmul(ones({9, 9}), ones({9, 9}))(8, 8), HasElements(9));
  EXPECT_THAT(command("", "devices").output, HasSubstr("rocBLAS has no kernels for gfx1010"));
}

TEST_P(StandIn, SolvesAnEnsembleInOneLaunchUnlessAWatchdogLooksOn) {
  const bool is_watched = vendor() == "metal" || GetParam().ends_with('1');
  EXPECT_EQ(default_device().capabilities().has_watchdog, is_watched);
  const auto decay = [](const Values& u, const Values&, const Value&) { return Values{-u[0]}; };
  const auto launches = [&](std::int64_t trajectories) {
    const Array start = ones({trajectories, 1}).eval();
    reset_stats();
    ode::solve({decay, start, {}, 0, 1}, ode::Method::tsit5, {.adaptive = false, .dt = 1});
    return stats().launches;
  };
  EXPECT_EQ(launches((1 << 19) + 1) - launches(2), is_watched ? 1 : 0);
}

TEST_P(StandIn, KeepsCommandBuffersShortAndWorksOnAfterTheWatchdog) {
  if (vendor() != "metal") GTEST_SKIP() << "this driver has no command buffers";
  constexpr std::int64_t groups = 4096;
  const Array x = zeros({groups}, i32).eval();
  const auto claim_much_work = [&] {
    runtime::DeviceState& state = runtime::state_of(default_device());
    const runtime::Lock lock = state.lock();
    runtime::Launch launch(state, "long");
    const runtime::BufferSlot out = launch.buffer({native_buffer(x).handle, 4 * groups}, i32);
    launch.run(runtime::Extent::of_groups({groups, 1, 1}, 1, std::int64_t{1} << 33),
               [&] { (*out).store(group_id(), group_id()); });
  };
  EXPECT_EQ(submissions_of(claim_much_work), 4);
  EXPECT_THAT(x, IsIdenticalTo(counting({groups}, i32)));

  inject("watchdog");
  EXPECT_THAT([&] { (x + 1).to_vector<int>(); }, ThrowsWith<DeviceError>("the work that was queued is lost"));
  lift();
  expect_to_work(default_device());
}

TEST_P(StandIn, GivesUpOnALockThatIsNeverOpenedAndSaysSo) {
  if (vendor() != "metal") GTEST_SKIP() << "this device has 64-bit atomics";
  const Kernel raise("raise", [](Ref x) { atomic_max(x(0), global_id().astype(i64) << 40); });
  const auto highest = [&] {
    const Array x = zeros({1}, i64);
    raise({{2}, {2}}, x);
    return x.item<std::int64_t>();
  };
  EXPECT_EQ(highest(), std::int64_t{1} << 40);
  runtime::DeviceState& state = runtime::state_of(default_device());
  const auto set_first_lock = [&](std::uint32_t word) {
    const runtime::Lock lock = state.lock();
    state.driver().copy_in(state.hardware.locks, 0, &word, sizeof word);
  };
  set_first_lock(7);
  EXPECT_THAT(highest, ThrowsWith<DeviceError>("atomic updates were lost"));
  EXPECT_EQ(highest(), std::int64_t{1} << 40);
  set_first_lock(0x7FFFFFFE);  // where its count starts again
  EXPECT_EQ(highest(), std::int64_t{1} << 40);
}

TEST_P(StandIn, GivesEachItemPrivateArraysLargerThanItsStack) {
  constexpr int length = 3000, columns = 70, rows = 33;
  const Kernel kernel("deep", [](Ref out) {
    const Ref wide = private_array({length}, i64), narrow = private_array({length + 1}, i16);
    const Value own = global_id(1) * columns + global_id(0), slot = own % length;
    wide(slot) = own.astype(i64) << 33;
    narrow(length - slot) = own;
    wide(length - 1 - slot) = -1;
    barrier();  // so that the group's other items have written theirs
    out(global_id(1), global_id(0)) = (wide(slot) >> 33) + narrow(length - slot);
  });
  const Array out = zeros({rows, columns}, i32);
  kernel({{columns, rows}, {2, 1}}, out);
  EXPECT_THAT(out, IsIdenticalTo(counting({rows, columns}, i32) * 2));
}

TEST_P(StandIn, TakesASubnormalForItselfOrForZero) {
  const Array x = asarray(std::vector{0x1p-147F, -0x1p-129F});
  EXPECT_EQ((x * 0x1p100).to_vector<float>()[0] == 0, runtime::state_of(default_device()).target.flushes_subnormals);
  EXPECT_THAT(cbrt(x), HasElements(0x1p-49, -0x1p-43));
}

TEST_P(StandIn, ServesAnyThread) {
  std::thread([on = default_device()] { expect_to_work(on); }).join();
}

TEST_P(StandIn, StartsWithoutADriverThatIsBrokenOldOrIncomplete) {
  const std::string variable = vendor() == "cuda" ? "CUDA" : vendor() == "hip" ? "HIP" : "METAL";
  const test::ScratchFolder folder;
  for (const std::string& fault :
       {std::string("WEFT_STAND_IN_FAULT=start"), std::string("WEFT_STAND_IN_FAULT=old"),
        cat("WEFT_", variable, "_LIBRARY=libm.so.6"),
        cat("WEFT_", variable, "_LIBRARY=", test::shell_word(folder.write("cut.so", "\177ELF")))}) {
    const test::Outcome listed = command(fault + " WEFT_OPENCL_LIBRARY=none", "devices");
    EXPECT_EQ(listed.status, 0);
    EXPECT_THAT(listed.output, testing::ContainsRegex("\n  " + vendor() + " +[A-Za-z]")) << fault;
    EXPECT_THAT(listed.output, testing::Not(HasSubstr(GetParam()))) << fault;
  }
}

TEST_P(StandIn, FailsTheCheckIfKernelsDoNothing) {
  if (vendor() == "metal") GTEST_SKIP() << "this stand-in has no such fault";
  const test::Outcome checked =
      command(cat("WEFT_STAND_IN_FAULT=corrupt:", GetParam().back()), "check --only arange " + GetParam());
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(checked.output, testing::AllOf(HasSubstr("FAILED"), HasSubstr("number 0 is"), HasSubstr("not -5")));
}

}  // namespace
}  // namespace weft
// NOLINTEND(concurrency-mt-unsafe)
