// Files that only HDF5's own functions can make, in a program that is linked with that library as well as with Weft.
#include <gmock/gmock.h>
#include <hdf5.h>

#include <weft/hdf5.hpp>
#include <weft/weft.hpp>

namespace weft {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

class WithHdf5 : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::remove_all(folder_);
    std::filesystem::create_directory(folder_);
  }

  std::string path(const char* name) const { return folder_ / name; }

 private:
  std::filesystem::path folder_ = "with_hdf5_files";
  DeviceScope scope_{cpu()};
};

TEST_F(WithHdf5, ALinkToAnotherFileIsReadAndNeverWrittenThrough) {
  const std::string main = path("main.h5"), other = path("other.h5");
  save_hdf5(other, "group/u", full({4}, 2, f32));
  save_hdf5(main, "kept", ones({2000}));
  const hid_t file = H5Fopen(main.c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  ASSERT_GE(H5Lcreate_external("other.h5", "/group", file, "linked", H5P_DEFAULT, H5P_DEFAULT), 0);
  H5Fclose(file);

  EXPECT_THAT([&] { Hdf5Dataset(main, "linked/u").write({0}, zeros({4})); },
              ThrowsMessage<FileError>(HasSubstr("in another file")));
  EXPECT_THAT([&] { save_hdf5(main, "linked/v", zeros({1000})); },
              ThrowsMessage<FileError>(HasSubstr("link to another file")));
  EXPECT_THAT(load_hdf5(main, "linked/u").to_vector<float>(), Each(2));
  EXPECT_THAT(load_hdf5(main, "kept").to_vector<float>(), Each(1));
}

TEST_F(WithHdf5, ADatasetThatWasNeverWrittenHoldsZerosAndTakesNoBlock) {
  for (const hsize_t user_block : {0, 512}) {
    const std::string name = path("unwritten.h5");
    const hsize_t extent = 4;
    const hid_t options = H5Pcreate(H5P_FILE_CREATE), space = H5Screate_simple(1, &extent, nullptr);
    H5Pset_userblock(options, user_block);
    const hid_t file = H5Fcreate(name.c_str(), H5F_ACC_TRUNC, options, H5P_DEFAULT);
    ASSERT_GE(H5Dclose(H5Dcreate2(file, "u", H5T_IEEE_F32LE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)), 0);
    H5Fclose(file), H5Sclose(space), H5Pclose(options);

    EXPECT_THAT([&] { Hdf5Dataset(name, "u").write({0}, ones({4})); }, ThrowsMessage<FileError>(HasSubstr("no room")));
    EXPECT_EQ(load_hdf5(name, "u").to_vector<float>(), std::vector<float>(4));
  }
}

}  // namespace
}  // namespace weft
