#include "support/arrays.hpp"
#include "support/build.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

using testing::HasSubstr;

Outcome classify(const ScratchFolder& folder, const std::string& arguments) {
  return run_command("cd " + shell_word(folder.path()) + " && " + program("nearest_neighbours") + " " + arguments);
}

WEFT_SUITE(NearestNeighbours);

TEST_P(NearestNeighbours, RecognisesTheDigitsThatNumPyDoes) {
  if (GetParam().starts_with("reference")) GTEST_SKIP() << "too slow to interpret";
  const Outcome outcome = classify(ScratchFolder(), "--device " + GetParam());
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("886 of 898 right"));
}

TEST(NearestNeighboursProgram, LabelsNewImagesInBatchesAndFarFromTheOrigin) {
  const DeviceScope scope(cpu());
  const ScratchFolder folder;
  const Array known = counting({300, 1, 2}) + 1e6;
  save(folder / "known.npy", known);
  save(folder / "labels.npy", counting({300, 1}, i16));
  save(folder / "new.npy", flip(known, 0) + 0.5);
  EXPECT_EQ(classify(folder, "--device=cpu,memory=100000 --output found.npy known.npy labels.npy new.npy").status, 0);
  EXPECT_THAT(load(folder / "found.npy"), IsIdenticalTo(flip(counting({300}, i16), 0)));
}

TEST(NearestNeighboursProgram, SaysWhatIsWrong) {
  const DeviceScope scope(cpu());
  const ScratchFolder folder;
  save(folder / "images.npy", counting({4, 2}));
  save(folder / "wide.npy", counting({4, 3}));
  save(folder / "holes.npy", array_of({0, 1, NAN, 3}, {4, 1}));
  save(folder / "labels.npy", counting({4}));
  save(folder / "few.npy", counting({3}));
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"--help", 0, "usage"},
      {"--fast", 2, "no option --fast"},
      {"--device", 2, "--device needs a value"},
      {"images.npy", 2, "labels"},
      {"--device tpu", 1, "\"tpu\""},
      {"images.npy absent.npy", 1, "absent.npy"},
      {"labels.npy images.npy", 1, "labels.npy has shape [4]"},
      {"images.npy few.npy", 1, "4 images need one label each"},
      {"holes.npy labels.npy", 1, "image 2 has a pixel that is NaN"},
      {"images.npy labels.npy wide.npy", 1, "wide.npy have 3"}};
  for (const auto& [arguments, status, message] : cases) {
    const Outcome outcome = classify(folder, "--device cpu " + arguments);
    EXPECT_EQ(outcome.status, status) << arguments;
    EXPECT_THAT(outcome.output, HasSubstr(message));
  }
}

}  // namespace
}  // namespace weft::test
