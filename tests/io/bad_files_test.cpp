// Files that are damaged, that lie, or that are of another kind.
#include <random>

#include "io/samples.hpp"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

class BadFiles : public InAFolder {
 protected:
  /// Loading `content` throws a FileError that names the file and the cause, and allocates next to nothing.
  void expect_refusal(const std::string& name, const std::string& content, const std::string& cause) {
    const fs::path path = folder.write(name, content);
    reset_stats();
    const std::int64_t before = stats().live_bytes;
    const auto read = [&] { name.ends_with(".npy") ? void(load(path)) : void(load_tree(path)); };
    EXPECT_THAT(read, ThrowsWith<FileError>(name, cause));
    EXPECT_LT(stats().peak_bytes - before, 1 << 20) << cause;
  }
};

TEST_F(BadFiles, InNpyFormatAreRefusedWithTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"1,2,3\n4,5,6\n", "not in npy format"},
      {"\x80\4\x95", "pickle"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {read_file(sample("stored.npz")), "load_tree"},
      {"\x93NUMPY\4\1", "version 4.1"},
      {cat("\x93NUMPY\2", '\0', "\xff\xff\xff\xff"), "4294967295"},
      {npy_of("'|O'", "(1,)", "\x80\4"), "pickled"},
      {npy_of("'<U3'", "(1,)"), "text"},
      {npy_of("'<f16'", "(1,)"), "<f16"},
      {npy_of("'|V3'", "(1,)", "abc"), "raw bytes"},
      {npy_of("[('a', '<f4')]", "(1,)"), "structured"},
      {npy_of("'<f4'", "(1000000000,)", "abcd"), "4000000000 bytes, and 4 are left"},
      {npy_of("'<f4'", "(1,)", "abcdefgh"), "4 bytes more"},
      {npy_of("'<f4'", "(-1,)"), "negative"},
      {npy_of("'<f4'", "(4294967296, 4294967296)"), "too large"},
      {npy_of("'<f4'", "(0, 99999999999999999999)"), "64 bits"},
      {npy_of("'<f4'", std::string(60000, '(')), "damaged"},
      {npy("{'descr': '<f4', 'shape': ()}", "abcd"), "fortran_order"},
      {npy("{'shape': (), 'shape': ()}"), "twice"}};
  for (const auto& [content, cause] : cases) expect_refusal("bad.npy", content, cause);
}

TEST_F(BadFiles, InSafetensorsFormatAreRefusedWithTheCause) {
  const auto one = [](const std::string& shape, const std::string& offsets, const std::string& data) {
    return safetensors("{" + tensor("w", shape, offsets) + "}", data);
  };
  const auto two = [](const std::string& name, const std::string& offsets) {
    return safetensors("{" + tensor("w", "[2]", "[0,2]") + "," + tensor(name, "[2]", offsets) + "}", "abcde");
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {read_file(sample("version1.npy")), "use load"},
      {io::little_endian(std::uint64_t{1} << 62, 8) + "{}", "limit"},
      {io::little_endian(99'000'000, 8) + "{}", "cut short"},
      {safetensors("{\"w\":"), "not valid JSON"},
      {safetensors("{\"\xff\":{}}"), "not valid JSON"},
      {safetensors(std::string(1'000'000, '[')), "not an object"},
      {safetensors(R"({"w":{"more":)" + std::string(1'000'000, '[')), "nests deeper"},
      {safetensors(R"({"w":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}})", "a"), "F4"},
      {safetensors(R"({"w":{"dtype":"U8"}})"), "needs a dtype, a shape"},
      {safetensors(R"({"__metadata__":{"epoch":3}})"), "epoch"},
      {one("[-1]", "[0,1]", "a"), "negative"},
      {one("[1.5]", "[0,1]", "a"), "1.5"},
      {one("[[1]]", "[0,1]", "a"), "a list"},
      {one("[4294967296,4294967296]", "[0,0]", ""), "too large"},
      {one("[1]", "[18446744073709551615,0]", "a"), "impossibly large"},
      {one("[3]", "[0,1]", "a"), "takes 3 bytes"},
      {one("[4000000000]", "[0,4000000000]", "a"), "cut short"},
      {one("[1]", "[0,1]", "ab"), "1 bytes more"},
      {two("w", "[2,4]"), "twice"},
      {two("v", "[1,3]"), "overlap"},
      {two("v", "[3,5]"), "gap"}};
  for (const auto& [content, cause] : cases) expect_refusal("bad.safetensors", content, cause);
}

TEST_F(BadFiles, InNpzFormatAreRefusedWithTheCause) {
  if (!has_libzip()) expect_refusal("x.npz", read_file(sample("stored.npz")), "libzip");
  NEEDS_LIBZIP();
  expect_refusal("model.pt", read_file(sample("torch.pt")), "torch.save");

  std::string flipped = read_file(sample("stored.npz"));
  flipped[flipped.find("\x93NUMPY") + 130] ^= 1;
  expect_refusal("bad.npz", flipped, "CRC");

  // The fields of a directory entry are at fixed distances from its signature.
  const std::string zeros = read_file(sample("zeros.npz"));
  const auto with_field = [&](std::size_t distance, std::uint64_t value) {
    return std::string(zeros).replace(zeros.rfind("PK\1\2") + distance, 4, io::little_endian(value, 4));
  };
  expect_refusal("bad.npz", with_field(16, 0), "CRC");
  expect_refusal("bad.npz", with_field(20, 1'000'000), "more bytes than the file has");
  expect_refusal("bad.npz", with_field(20, 1000), "\"zeros\"");
  expect_refusal("bad.npz", with_field(24, 100'000'000), "takes 34603008 bytes");
  const DeviceScope small(device("cpu,memory=1000000"));
  expect_refusal("bomb.npz", zeros, "inflates");
}

TEST_F(BadFiles, AFileCutAnywhereIsRefusedAndAChangedOneNeverCrashes) {
  std::mt19937 random(2);
  for (const std::string name : {"version3.npy", "torch.safetensors", "compressed.npz"}) {
    const std::string whole = read_file(sample(name));
    for (std::size_t size = 0; size < whole.size(); size += 1 + whole.size() / 200) {
      expect_refusal(name, whole.substr(0, size), "");
      std::string changed = whole;
      changed[size] = static_cast<char>(random());
      const fs::path path = folder.write(name, changed);
      try {
        name.ends_with(".npy") ? void(load(path)) : void(load_tree(path));
      } catch (const FileError& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr(name));
      }
    }
  }
}

}  // namespace
}  // namespace weft::test
