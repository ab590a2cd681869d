#include "runtime/disk_cache.hpp"

#include <gtest/gtest.h>

#include "base/text.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

TEST(DiskCache, StaysUnderItsCapacityAndSparesOtherFiles) {
  const ScratchFolder folder;
  const fs::path own = folder.write("notes.txt", std::string(50'000, 'x'));
  const runtime::DiskCache cache(folder.path(), 10'000);
  for (int i = 0; i < 100; ++i) cache.store(hash_text(cat(i)), std::string(500, 'k'));
  std::uintmax_t bytes = 0;
  for (const fs::path& file : folder.files()) bytes += file == own ? 0 : fs::file_size(file);
  EXPECT_LE(bytes, 10'000);
  EXPECT_GT(bytes, 5'000);
  EXPECT_TRUE(fs::exists(own));
}

TEST(DiskCache, StaysUnderItsCapacityThoughEachProcessStoresLittle) {
  const ScratchFolder folder;
  for (int i = 0; i < 1000; ++i)
    runtime::DiskCache(folder.path(), 200'000).store(hash_text(cat(i)), std::string(500, 'k'));
  std::uintmax_t bytes = 0;
  for (const fs::path& file : folder.files()) bytes += fs::file_size(file);
  EXPECT_LE(bytes, 200'000);
  EXPECT_GT(bytes, 100'000);
}

TEST(DiskCache, DistrustsAFolderThatOthersCanWrite) {
  const ScratchFolder folder;
  runtime::DiskCache(folder.path(), 10'000).store(hash_text("key"), "code");
  EXPECT_EQ(runtime::DiskCache(folder.path(), 10'000).find(hash_text("key")), "code");
  fs::permissions(folder.path(), fs::perms::all);
  EXPECT_EQ(runtime::DiskCache(folder.path(), 10'000).find(hash_text("key")), std::nullopt);
}

}  // namespace
}  // namespace weft::test
