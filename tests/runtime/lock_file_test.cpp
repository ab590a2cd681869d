// The lock belongs to an open file, so threads stand for processes here.
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

#include "base/system.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

TEST(LockFile, KeepsTheOthersOutUntilTheFirstIsDoneAndLeavesNoFile) {
  const ScratchFolder folder;
  std::atomic<bool> done = false;
  const auto follow = [&] {
    const os::FirstGoesAlone turn(folder / "lock", 1h);
    return done.load();
  };
  std::future<bool> second, third;
  {
    const os::FirstGoesAlone turn(folder / "lock", 1h);
    second = std::async(std::launch::async, follow);
    third = std::async(std::launch::async, follow);
    std::this_thread::sleep_for(50ms);
    done = true;
  }
  EXPECT_TRUE(second.get());
  EXPECT_TRUE(third.get());
  EXPECT_TRUE(folder.files().empty());
}

TEST(LockFile, GivesUpOnAFirstThatHasStoppedAndLeavesItsFile) {
  const ScratchFolder folder;
  const os::FirstGoesAlone stopped(folder / "lock", 1h);
  {
    const os::FirstGoesAlone turn(folder / "lock", 10ms);
  }
  EXPECT_EQ(folder.files().size(), 1);
}

TEST(LockFile, TakesOverTheFileOfAProcessThatDied) {
  const ScratchFolder folder;
  {
    const os::FirstGoesAlone turn(folder.write("lock", ""), 1h);
  }
  EXPECT_TRUE(folder.files().empty());
}

}  // namespace
}  // namespace weft::test
