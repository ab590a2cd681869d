// HDF5 files. data/generate_hdf5.py wrote the one that Weft did not.
#include "base/types.hpp"
#include "support/arrays.hpp"
#include "support/build.hpp"
#include "support/devices.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

class Hdf5 : public testing::Test {
 protected:
  void SetUp() override {
    try {
      std::filesystem::copy_file(source_file("tests/io/data/h5py.h5"), file);
      list_members(file);
    } catch (const FileError& error) {
      if (std::string(error.what()).find("built without") == std::string::npos) throw;
      GTEST_SKIP() << error.what();
    }
  }

  DeviceScope scope{device("reference")};
  ScratchFolder folder;
  std::filesystem::path file = folder / "h5py.h5";
};

TEST_F(Hdf5, ReadsWhatH5pyWrites) {
  const Tree tree = load_tree(file);
  EXPECT_THAT(tree.at("types/f16"), IsIdenticalTo(counting({2, 3}, f16)));
  EXPECT_THAT(tree.at("types/big_endian"), IsIdenticalTo(counting({2, 3}, i32)));
  EXPECT_THAT(imag(tree.at("types/c64")), HasElements(0, -1, -2, -3, -4, -5));
  EXPECT_THAT(tree.at("types/boolean"), IsIdenticalTo(counting({2, 3}) > 2));
  EXPECT_THAT(load_hdf5(file, "/link"), IsIdenticalTo(full({}, 2.5, f64)));
  const Hdf5Dataset packed(file, "packed");
  EXPECT_THAT(packed.read({15, 15}, {2, 2}), HasElements(465, 466, 495, 496));
  EXPECT_THAT([&] { packed.write({0, 0}, ones({1, 1}, f64)); }, ThrowsWith<FileError>("compressed"));
  EXPECT_THAT([&] { load_hdf5(file, "text"); }, ThrowsWith<FileError>("no type for string"));
  EXPECT_THAT([&] { load_hdf5(file, "types"); }, ThrowsWith<FileError>("no dataset \"types\""));
  EXPECT_THAT([&] { load_hdf5(file, "no/such"); }, ThrowsWith<FileError>("no dataset"));
}

TEST_F(Hdf5, KeepsEveryTypeAndShape) {
  Tree tree{{"empty", zeros({0, 2})}, {"größe/one", ones({})}};
  for (const DType type : all_dtypes) tree[std::string(to_string(type))] = counting({2, 3}, type).T();
  save(folder / "new.h5", tree);
  const Tree back = load_tree(folder / "new.h5");
  EXPECT_EQ(back.names(), tree.names());
  for (const auto& [name, array] : back) EXPECT_THAT(array, IsIdenticalTo(tree.at(name))) << name;
  EXPECT_THAT([&] { save(folder / "new.h5", Tree{{"a//b", ones({})}}); }, ThrowsWith<ValueError>("cannot name"));
  EXPECT_THAT([&] { load(folder / "new.h5"); }, ThrowsWith<FileError>("load_hdf5"));
}

TEST_F(Hdf5, ReplacesOneDatasetAndKeepsTheOthers) {
  save_hdf5(file, "packed", counting({4}));
  save_hdf5(file, "/more/x", counting({2}, i8));
  EXPECT_THAT(load_hdf5(file, "packed"), HasElements(0, 1, 2, 3));
  EXPECT_THAT(load_hdf5(file, "more/x"), HasElements(0, 1));
  EXPECT_THAT(load_hdf5(file, "number"), HasElements(2.5));
  const std::string before = read_file(file);
  EXPECT_THAT([&] { save_hdf5(file, "types", ones({1})); }, ThrowsWith<FileError>("is a group"));
  EXPECT_THAT([&] { save(file, ones({1})); }, ThrowsWith<FileError>("use save_hdf5"));
  EXPECT_EQ(read_file(file), before);
  EXPECT_EQ(folder.files().size(), 1);
}

TEST_F(Hdf5, AnArrayMayBeSavedAsNpyUnderItsExtension) {
  for (const int size : {2, 3}) {
    save(folder / "array.h5", counting({size}));
    EXPECT_EQ(load(folder / "array.h5").size(), size);
  }
}

TEST_F(Hdf5, NamesTheCauseForADamagedFile) {
  const std::string whole = read_file(file);
  const auto cut = folder.write("cut.h5", whole.substr(0, whole.size() / 2)),
             text = folder.write("text.h5", "x,y\n1,2\n");
  EXPECT_THAT([&] { load_hdf5(cut, "packed"); }, ThrowsWith<FileError>("cut.h5", "truncated"));
  EXPECT_THAT([&] { load_tree(text); }, ThrowsWith<FileError>("signature"));
  EXPECT_THROW(save_hdf5(text, "x", ones({1})), FileError);
  EXPECT_EQ(read_file(text), "x,y\n1,2\n");
  EXPECT_THAT([&] { load_hdf5(folder / "absent.h5", "x"); }, ThrowsWith<FileError>("No such file"));
}

}  // namespace
}  // namespace weft::test
