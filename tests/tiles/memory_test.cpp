// Tasks that change or multiply their results, and arrays that do not fit their devices.
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tiles/support.hpp"

namespace weft::test {
namespace {

using tiles::spawn;
using tiles::TaskFailed;

class Updates : public WithRuntime {};

TEST_F(Updates, SeveralResultsFailTogether) {
  const auto parts =
      tiles::spawn_many("parts", 2, [](const Inputs& in) { return Inputs{in[0], in[0] + 1}; }, {constant(3)});
  EXPECT_TRUE(matches(parts[0].fetch(), full({1}, 3)));
  EXPECT_TRUE(matches(parts[1].fetch(), full({1}, 4)));
  for (const Future& part : tiles::spawn_many("few", 2, [](const Inputs&) { return Inputs{ones({1})}; }))
    EXPECT_TRUE(throws<TaskFailed>([&] { part.fetch(); }, {"\"few\"", "1 array, not 2"}));
  EXPECT_TRUE(throws<ValueError>([] { tiles::spawn_many("none", 0, [](const Inputs& in) { return in; }); }));
}

void increment(const Array& target, const Inputs& /*others*/) { target.assign(target + 1); }

TEST_F(Updates, WaitForReadersAndAreNotSeenByOtherHolders) {
  Future x = constant(0);
  std::vector<Future> seen;
  for (int round = 0; round < 20; ++round) {
    const auto slow = [](const Inputs& in) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return in[0];
    };
    seen.push_back(round % 5 == 0 ? x : spawn("read", slow, {x}));
    x = tiles::update("add", increment, std::move(x));
  }
  for (int round = 0; round < 20; ++round) EXPECT_TRUE(matches(seen[round].fetch(), full({1}, round)));

  // Another future may have the same memory.
  Future shared = constant(5);
  const TiledArray array = tiles::from_tiles({1}, {1}, f32, {shared});
  EXPECT_TRUE(matches(tiles::update("add", increment, std::move(shared)).fetch(), full({1}, 6)));
  EXPECT_TRUE(matches(array, full({1}, 5)));
}

TEST_F(Updates, CopyNothingForTheLastHolder) {
  std::atomic<void*> made = nullptr;
  std::atomic<int> moves = 0;
  const auto note = [&](const Array& target, const Inputs&) {
    void* const memory = native_buffer(target).handle;
    if (void* const before = made.exchange(memory); before != nullptr && before != memory) ++moves;
  };
  Future x = constant(0);
  for (int round = 0; round < 9; ++round) x = tiles::update("note", note, std::move(x));
  runtime->wait();
  EXPECT_EQ(moves, 0);
}

class Shares : public WithRuntime {};

// Beside its part of the matrix a rank holds its part of the factors, and a few columns of tiles on their way.
TEST_F(Shares, OfASolveShrinkWithTheRanks) {
  constexpr std::int64_t n = 1536, side = 128, bytes = 4 * n * n;
  Rng rng(1);
  const TiledArray b = tiles::ones({n}, f32, {side});
  const std::int64_t before = stats().live_bytes;
  const TiledArray a = tiles::uniform(rng, {n, n}, f32, {side, side});
  runtime->wait();
  reset_stats();
  const TiledArray x = solve(a, b);
  runtime->wait();
  EXPECT_LE(stats().peak_bytes - before, 2 * bytes / ranks() + 5 * 4 * n * side);
  EXPECT_TRUE(matches(matmul(a, x), ones({n}), 0.02));
}

/// A Runtime on one device with room for 16 tiles of 128 x 128.
class Spilling : public WithRuntime {
 protected:
  void SetUp() override { runtime.emplace(std::vector{device("cpu,memory=1048576")}); }

  const Shape shape{1024, 2048}, tile{128, 128};
  const DeviceScope scope{cpu()};
};

TEST_F(Spilling, KeepsArraysThatAreLargerThanTheDevice) {
  Rng rng(1);
  const Array expected = Rng(rng).uniform(shape);
  const TiledArray x = tiles::uniform(rng, shape, f32, tile), y = x + x;
  runtime->wait();
  EXPECT_TRUE(all((y - x).gather() == expected).item<bool>());
  EXPECT_TRUE(matches(max(y, 0), 2 * max(expected, 0)));
}

TEST_F(Spilling, StreamsAFileAndNoticesIfItChanges) {
  const std::filesystem::path path = shared_folder() / "large.h5";
  tiles::save_hdf5(path, "x", tiles::full(shape, 3, f32, tile));
  const TiledArray x = tiles::load_hdf5(path, "x", tile);
  EXPECT_TRUE(matches(mean(x), full({}, 3)));
  tiles::save_hdf5(path, "y", tiles::ones({9}));
  EXPECT_TRUE(throws<TaskFailed>([&] { mean(x).gather(); }, {"has changed"}));
}

TEST_F(Spilling, FailsTheTaskOnAFullDisk) {
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit little{200'000, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &little);
  EXPECT_TRUE(throws<TaskFailed>([&] { tiles::ones(shape, f32, tile).gather(); }, {"cannot spill", "WEFT_SPILL_DIR"}));
  runtime->wait();
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(matches(sum(tiles::ones(shape, f32, tile)), full({}, 2048 * 1024)));
}

TEST(Speeds, LeaveOutADeviceThatWouldHoldUpTheRestUnlessItIsAskedFor) {
  const Device slow = device("reference");
  if (cpu().name().find("interpreter") != std::string::npos) GTEST_SKIP() << "cpu is as slow";
  const tiles::Runtime runtime({slow, cpu()});
  const auto count_slow = [&] {
    const auto make = [&](const tiles::Block&) { return full({1}, default_device() == slow); };
    return sum(tiles::generate({12}, f32, make, {1})).gather().item<int>();
  };
  EXPECT_EQ(count_slow(), 0);
  EXPECT_EQ(with_scope(Scope::on(slow), count_slow), 12);
}

}  // namespace
}  // namespace weft::test
