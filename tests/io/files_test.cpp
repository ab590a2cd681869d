#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "base/text.hpp"
#include "base/types.hpp"
#include "io/elements.hpp"
#include "support/arrays.hpp"
#include "support/build.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

/// One of the files that data/generate.py made with NumPy and PyTorch.
fs::path sample(const std::string& name) { return source_file("tests/io/data/" + name); }

std::string npy(const std::string& header, const std::string& data = "") {
  return cat("\x93NUMPY\1", '\0', io::little_endian(header.size(), 2), header, data);
}

std::string npy_of(const std::string& type, const std::string& shape, const std::string& data = "") {
  return npy("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + ", }\n", data);
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  return io::little_endian(header.size(), 8) + header + data;
}

std::string tensor(const std::string& name, const std::string& shape, const std::string& offsets) {
  return cat('"', name, R"(":{"dtype":"U8","shape":)", shape, R"(,"data_offsets":)", offsets, "}");
}

/// The extensions of the formats for a Tree that this build has.
std::vector<std::string> tree_extensions() {
  return has_libzip() ? std::vector<std::string>{".safetensors", ".npz"} : std::vector<std::string>{".safetensors"};
}

#define NEEDS_LIBZIP() \
  if (!has_libzip()) GTEST_SKIP() << "this build has no libzip"

void expect_counting(const Array& array, DType type) {
  SCOPED_TRACE(type);
  std::vector<std::complex<double>> expected;
  expected.reserve(6);
  for (int i = 0; i < 6; ++i) expected.emplace_back(type == boolean ? int{i > 0} : i, is_complex(type) ? -i : 0);
  EXPECT_EQ(array.dtype(), type);
  EXPECT_EQ(array.shape(), (Shape{2, 3}));
  EXPECT_EQ(array.to_vector<std::complex<double>>(), expected);
}

void expect_odd_ones(const Tree& tree) {
  EXPECT_THAT(tree.at("rank0"), IsIdenticalTo(array_of({7}, Shape{})));
  EXPECT_EQ(tree.at("empty").shape(), (Shape{0, 3}));
  EXPECT_THAT(tree.at("größe/层"), HasElements(1));
}

WEFT_SUITE(Files);

TEST_P(Files, LoadsWhatNumPySaves) {
  for (const char* name : {"version1.npy", "version2.npy", "version3.npy"}) expect_counting(load(sample(name)), f32);
  NEEDS_LIBZIP();
  for (const char* name : {"stored.npz", "compressed.npz"}) {
    const Tree tree = load_tree(sample(name));
    for (const DType type : all_dtypes) {
      expect_counting(tree.at(cat(type)), type);
      if (type != bf16) expect_counting(tree.at(cat("big.", type)), type);
    }
    expect_odd_ones(tree);
    EXPECT_THAT(tree.at("fortran"), IsIdenticalTo(counting({2, 3, 4}, i32)));
    EXPECT_EQ(tree.at("fortran").device(), default_device());
  }
}

TEST_P(Files, LoadsWhatPyTorchSaves) {
  const Tree tree = load_tree(sample("torch.safetensors"));
  for (const DType type : all_dtypes) {
    if (type != c128) expect_counting(tree.at(cat(type)), type);
  }
  expect_odd_ones(tree);
  EXPECT_EQ(load_metadata(sample("torch.safetensors")), (Metadata{{"format", "pt"}}));
}

TEST_P(Files, AnyViewSaves) {
  const ScratchFolder folder;
  const Array x = counting({4, 6});
  const Tree views{{"transposed", x.T()},
                   {"stepped", x(slice(1, none), slice(none, none, -2))},
                   {"broadcast", broadcast_to(x(0), {3, 6})},
                   {"pending", x + 1},
                   {"rank 0", x(2, 3)},
                   {"empty", x(slice(0, 0))}};
  for (const auto& [name, view] : views) {
    save(folder / "x.npy", view);
    EXPECT_THAT(load(folder / "x.npy"), IsIdenticalTo(view)) << name;
  }
  for (const std::string& extension : tree_extensions()) {
    save(folder / ("x" + extension), views);
    const Tree loaded = load_tree(folder / ("x" + extension));
    ASSERT_EQ(loaded.names(), views.names());
    for (const auto& [name, view] : views) EXPECT_THAT(loaded.at(name), IsIdenticalTo(view)) << name;
  }
}

/// What does not depend on the device.
class FileFormats : public testing::Test {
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

  ScratchFolder folder;
  DeviceScope scope{cpu()};
};

TEST_F(FileFormats, WritesTheBytesThatNumPyWrites) {
  save(folder / "x.npy", counting({2, 3}));
  EXPECT_EQ(read_file(folder / "x.npy"), read_file(sample("version1.npy")));
}

TEST_F(FileFormats, EveryTypeKeepsItsBitsOrIsRefusedByName) {
  std::mt19937 random(1);
  for (const DType type : all_dtypes) {
    std::string bytes(40 * itemsize(type), '\0');
    for (char& byte : bytes) byte = static_cast<char>(type == boolean ? random() % 2 : random());
    const Array x = from_bytes(bytes.data(), bytes.size(), {40}, type);
    if (type == bf16) {
      EXPECT_THAT([&] { save(folder / "x.npy", x); }, ThrowsWith<TypeError>("bf16", "safetensors"));
    } else {
      save(folder / "x.npy", x);
      EXPECT_THAT(load(folder / "x.npy"), IsIdenticalTo(x));
    }
    for (const std::string& extension : tree_extensions()) {
      const auto write = [&] { save(folder / ("x" + extension), Tree{{"w", x}}); };
      if (type == (extension == ".npz" ? bf16 : c128)) {
        EXPECT_THAT(write, ThrowsWith<TypeError>("\"w\"", cat(type)));
      } else {
        write();
        EXPECT_THAT(load_tree(folder / ("x" + extension)).at("w"), IsIdenticalTo(x));
      }
    }
  }
}

TEST_F(FileFormats, ALargeViewGoesInPieces) {
  const std::int64_t row = io::piece_bytes / 4 + 5;
  const Array x = flip(arange(2 * row, i32).eval().reshape({2, row}), 1);
  save(folder / "x.npy", x);
  EXPECT_THAT(load(folder / "x.npy"), IsIdenticalTo(x));
  NEEDS_LIBZIP();
  const Array zeros = load_tree(sample("zeros.npz")).at("zeros");
  EXPECT_EQ(zeros.size(), 33 << 20);
  EXPECT_EQ(bytes_of(zeros).find_first_not_of('\0'), std::string::npos);
}

TEST_F(FileFormats, NamesStayText) {
  Tree tree;
  for (const char* name : {"", "../up", "/root", "a\"b\\c\n", "x.npy", "x", "dir/", "🙂", "__MACOSX/x"}) {
    tree[name] = array_of({static_cast<double>(tree.size())});
  }
  for (const std::string& extension : tree_extensions()) {
    const fs::path path = folder / ("x" + extension);
    save(path, tree);
    const Tree loaded = load_tree(path);
    ASSERT_EQ(loaded.names(), tree.names());
    for (const auto& [name, array] : tree) EXPECT_THAT(loaded.at(name), IsIdenticalTo(array));
    for (const char* name : {"\xff", "\xc0\x80", "\xed\xa0\x80", "\xe2\x82"}) {
      EXPECT_THAT([&] { save(path, Tree{{name, ones({1})}}); }, ThrowsWith<ValueError>("UTF-8"));
    }
    EXPECT_THAT([&] { save(path, Tree{{"hole", Array()}}); }, ThrowsWith<ValueError>("hole"));
    save(path, Tree());
    EXPECT_TRUE(load_tree(path).empty());
  }
  EXPECT_EQ(folder.files().size(), tree_extensions().size());
  const fs::path path = folder / "x.safetensors";
  EXPECT_THAT([&] { save(path, Tree{{"__metadata__", ones({1})}}); }, ThrowsWith<ValueError>("reserves"));
  const Metadata metadata{{"shape", "\"a\"\n"}, {"dtype", ""}};
  save(path, tree, metadata);
  EXPECT_EQ(load_metadata(path), metadata);
}

TEST_F(FileFormats, ReadsOtherWritersSpellings) {
  const std::string two("\2\0", 2);
  EXPECT_THAT(load(folder.write("a", npy(R"({"shape":(1L,1L),"fortran_order":True,u'descr':'=i2'})", two))),
              IsIdenticalTo(array_of({2}, {1, 1}, i16)));
  EXPECT_THAT(load(folder.write("a", npy_of("'|b1'", "(2,)", two))), IsIdenticalTo(array_of({1, 0}, boolean)));
  EXPECT_THAT(load(folder.write("a", npy_of("'u1'", "(2,)", two) + npy_of("'u1'", "()", "x"))), HasElements(2, 0));
  const std::string header = R"({"__metadata__":null,"b":{"more":{"shape":[-1]},"dtype":"U8","shape":[],)"
                             R"("data_offsets":[1,2]},)" +
                             tensor("a", "[1]", "[0,1]") + "," + tensor("z", "[0]", "[1,1]") + "}  ";
  const Tree tree = load_tree(folder.write("a", safetensors(header, two)));
  EXPECT_THAT(tree.at("a"), HasElements(2));
  EXPECT_THAT(tree.at("b"), HasElements(0));
}

TEST_F(FileFormats, RefusesABadNpyFileWithTheCause) {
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
      {npy_of("'|V2'", "(1,)", "ab"), "raw bytes"},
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

TEST_F(FileFormats, RefusesABadSafetensorsFileWithTheCause) {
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
      {safetensors(R"({"w":{"dtype":"F8_E4M3"}})"), "F8_E4M3"},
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

TEST_F(FileFormats, RefusesABadArchiveWithTheCause) {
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

TEST_F(FileFormats, AFileCutAnywhereIsRefusedAndAChangedOneNeverCrashes) {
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

TEST_F(FileFormats, RefusesAPathThatCannotServe) {
  const Array x = array_of({1});
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { load(folder / "absent.npy"); }, ThrowsWith<FileError>("absent.npy", "No such file"));
  EXPECT_THAT([&] { load(folder.path()); }, ThrowsWith<FileError>("folder"));
  EXPECT_THAT([&] { load(folder / "pipe"); }, ThrowsWith<FileError>("pipe or a device"));
  EXPECT_THAT([&] { save(folder / "pipe", x); }, ThrowsWith<FileError>("pipe or a device"));
  EXPECT_THAT([&] { save(folder / "absent/x.npy", x); }, ThrowsWith<FileError>("x.npy", "No such file"));
  EXPECT_THAT([&] { save(folder / "x.npz", x); }, ThrowsWith<FileError>("Tree"));
  EXPECT_THAT([&] { save(folder / "x.pt", Tree{{"x", x}}); }, ThrowsWith<FileError>(".safetensors"));
  EXPECT_THAT(folder.files(), ElementsAre(folder / "pipe"));
}

/// While it lives, writing past `bytes` of any file fails, as it does on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &old_);
    const rlimit limit{bytes, old_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &old_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit old_{};
};

TEST_F(FileFormats, AFailedSaveLeavesTheOldFileWhole) {
  std::vector<std::string> extensions = tree_extensions();
  extensions.emplace_back(".npy");
  for (const std::string& extension : extensions) {
    const fs::path path = folder.write("x" + extension, "old");
    const auto write = [&](const Array& x) { extension == ".npy" ? save(path, x) : save(path, Tree{{"x", x}}); };
    for (const std::int64_t count : {300, 100'000}) {  // fails when the file is closed, and when it is written
      const auto on_full_disk = [&] {
        const FileSizeLimit limit(1000);
        write(counting({count}));
      };
      EXPECT_THAT(on_full_disk, ThrowsWith<FileError>(path.string(), "too large"));
    }
    EXPECT_THROW(write(take(counting({2}), array_of({5}, i32), 0)), IndexError);
    EXPECT_EQ(read_file(path), "old");
  }
  EXPECT_EQ(folder.files().size(), extensions.size());
}

TEST_F(FileFormats, AnUnwritableFolderOrFileIsLeftAlone) {
  const fs::path path = folder.write("x.npy", "old");
  const Array x = array_of({1});
  const auto as_ordinary_user = [&] {
    const bool root = geteuid() == 0;
    if (root && seteuid(65534) != 0) GTEST_SKIP() << "root may write anywhere, and cannot become another user here";
    EXPECT_THAT([&] { save(path, x); }, ThrowsWith<FileError>("Permission denied"));
    ASSERT_TRUE(!root || seteuid(0) == 0);
  };
  for (const auto& [of_folder, of_file] : {std::pair(0555, 0666), std::pair(0777, 0444)}) {
    fs::permissions(path, static_cast<fs::perms>(of_file));
    fs::permissions(folder.path(), static_cast<fs::perms>(of_folder));
    as_ordinary_user();
  }
  EXPECT_EQ(read_file(path), "old");
}

TEST_F(FileFormats, SavingKeepsLinksAndPermissions) {
  for (const std::string& extension : tree_extensions()) {
    const fs::path real = folder.write("real" + extension, "old"), link = folder / ("link" + extension);
    fs::permissions(real, fs::perms::owner_read | fs::perms::owner_write);
    fs::create_symlink(real.filename(), link);
    save(link, Tree{{"x", array_of({1})}});
    EXPECT_TRUE(fs::is_symlink(link));
    EXPECT_THAT(load_tree(real).at("x"), HasElements(1));
    EXPECT_EQ(fs::status(real).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST(Trees, HoldHandlesInTheOrderOfTheirNames) {
  const DeviceScope scope(cpu());
  Tree tree{{"b", array_of({2})}};
  tree["a"] = array_of({1});
  EXPECT_THAT(tree.names(), ElementsAre("a", "b"));
  EXPECT_TRUE(shares_memory(Tree(tree).at("a"), tree.at("a")));
  EXPECT_THAT([&] { tree.at("c"); }, ThrowsWith<IndexError>("\"c\"", "\"a\", \"b\""));
  const Tree moved = tree.to(device("reference"));
  EXPECT_EQ(moved.at("b").device(), device("reference"));
  EXPECT_THAT(moved.at("b"), HasElements(2));
  EXPECT_TRUE(tree.erase("a"));
  EXPECT_FALSE(tree.contains("a"));
  EXPECT_THAT([] { Tree({{"a", Array()}, {"a", Array()}}); }, ThrowsWith<ValueError>("twice"));
}

// The expected texts are what NumPy 2.5 prints.
TEST(Printing, MatchesNumPy) {
  const DeviceScope scope(cpu());
  using Complex = std::complex<double>;
  const std::vector<std::pair<Array, std::string>> cases{
      {array_of({1, 0}, boolean), "[ True False]"},
      {array_of({-128, 7}, i8), "[-128    7]"},
      {asarray<std::uint64_t>({~std::uint64_t{0}}), "[18446744073709551615]"},
      {array_of({1, -2.5, 0.1}), "[ 1.  -2.5  0.1]"},
      {array_of({1.0 / 3, 20}, f64), "[ 0.33333333 20.        ]"},
      {array_of({1e-5, 1.2345678, 0.1}), "[9.9999997e-06 1.2345678e+00 1.0000000e-01]"},
      {array_of({1e100, -1}, f64), "[ 1.e+100 -1.e+000]"},
      {array_of({NAN, -INFINITY, -0.0}), "[ nan -inf  -0.]"},
      {array_of({65504, 1000, 33}, f16), "[6.55e+04 1.00e+03 3.30e+01]"},
      {array_of({0.1, 3.14159}, bf16), "[0.1  3.14]"},  // by the same rules; NumPy has no bf16
      {asarray<Complex>({{1, -2}, {0.5, 0.25}}), "[1. -2.j   0.5+0.25j]"},
      {array_of({3}, Shape{}), "3.0"},
      {array_of({1e6}, Shape{}), "1e+06"},
      {asarray<Complex>({{1, -2}}, Shape{}), "(1-2j)"},
      {counting({2, 0, 3}), "[]"},
      {counting({2, 2, 2}, i32), "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]"},
      {counting({26}, i32), "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]"}};
  for (const auto& [array, text] : cases) EXPECT_EQ(cat(array), text);
}

TEST_P(Files, PrintingALargeArrayFetchesOnlyItsEdges) {
  const Array x = counting({100, 50}, i32).T();
  reset_stats();
  EXPECT_EQ(to_string(x),
            "[[   0   50  100 ... 4850 4900 4950]\n"
            " [   1   51  101 ... 4851 4901 4951]\n"
            " [   2   52  102 ... 4852 4902 4952]\n"
            " ...\n"
            " [  47   97  147 ... 4897 4947 4997]\n"
            " [  48   98  148 ... 4898 4948 4998]\n"
            " [  49   99  149 ... 4899 4949 4999]]");
  EXPECT_EQ(stats().bytes_to_host, 36 * 4);
}

}  // namespace
}  // namespace weft::test
