// Halos, and gradients between ranks, against the same sums over one whole array.
#include "pencil/support.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

class AcrossRanks : public testing::Test {
  DeviceScope scope_{device("reference")};  // these make many kernels, and run each once
};

Array block_of(const Array& whole, const Decomposition& parts) { return whole(parts.range(0), parts.range(1)); }

Array random(const Shape& shape, int seed, DType type = f64) {
  Rng rng(seed);
  const Array x = rng.normal(shape, f64);
  return (type == c128 ? x + rng.normal(shape, f64) * std::complex(0.0, 1.0) : x).eval();
}

void expect_near(const Array& found, const Array& expected) {
  EXPECT_EQ(found.shape(), expected.shape());
  if (found.shape() == expected.shape() && found.size() > 0) {
    EXPECT_LE(max(abs(found - expected)).item<double>(), 1e-11);
  }
}

Array gradient_of(const std::function<Array(const Array&)>& loss, const Array& local) {
  return pencil::value_and_grad(MPI_COMM_WORLD, [&](const Tree& p) { return loss(p.at("x")); }, {{"x", local}})
      .second.at("x");
}

TEST_F(AcrossRanks, HalosAndTheirGradientsMatchPadding) {
  const Array x = random({5, 3}, 1);
  for (const Shape& grid : grids()) {
    const Decomposition parts(MPI_COMM_WORLD, {5, 3}, grid.size() == 1 ? Axes{0} : Axes{0, 1}, grid);
    for (const bool periodic : {false, true}) {
      const auto window = [&](const Array& whole, int of) {
        const Array padded = pad(whole, {{1, 1}, {4, 4}}, {periodic ? PadMode::wrap : PadMode::constant});
        const pencil::Range rows = parts.range(0, of), columns = parts.range(1, of);
        return padded(slice(rows.start, rows.stop + 2), slice(columns.start, columns.stop + 8));
      };
      expect_near(pencil::with_halo({parts, block_of(x, parts)}, {1, 4}, periodic), window(x, rank()));
      const Decomposition one_each(MPI_COMM_WORLD, {ranks()}, {0});
      const auto spread = [&](const Array& local) {
        const Array own = sum(sin(pencil::with_halo({parts, local}, {1, 4}, periodic) + rank()));
        return sum(PencilArray(one_each, own.reshape({1})));
      };
      const auto alone = [&](const Array& whole) {
        Array total = zeros({}, f64);
        for (int each = 0; each < ranks(); ++each) total = total + sum(sin(window(whole, each) + each));
        return total;
      };
      expect_near(gradient_of(spread, block_of(x, parts)), block_of(value_and_grad(alone, x).second, parts));
    }
    EXPECT_THAT([&] { pencil::with_halo({parts, f32}, is_last_rank() ? Shape{1} : Shape{1, 1}); },
                ThrowsWith<ShapeError>("each axis"));
  }
}

// The gradient of <w, F x> is the adjoint of F at w, so its inner product with any x is the loss there.
TEST_F(AcrossRanks, EachTransformHasItsAdjointInBothDirections) {
  const std::vector<std::vector<T>> kinds{{T::dct1, T::rfft}, {T::dct2, T::dst1}, {T::dct3, T::dst2},
                                          {T::dct4, T::dst3}, {T::dst4, T::fft},  {T::fft, T::none}};
  for (const std::vector<T>& transforms : kinds) {
    const Plan plan(MPI_COMM_WORLD, {5, 4}, transforms, transforms[0] == T::fft ? c128 : f64);
    const PencilArray input = plan.allocate_input(), output = plan.allocate_output();
    for (const bool forward : {true, false}) {
      const PencilArray &from = forward ? input : output, &to = forward ? output : input;
      const auto noise = [](const PencilArray& like, int seed) {
        return block_of(random(like.global_shape(), seed, like.local().dtype()), like.decomposition());
      };
      const auto dot = [](const PencilArray& like, const Array& a, const Array& b) {
        return sum(PencilArray(like.decomposition(), real(conj(a) * b)));
      };
      const auto loss = [&](const Array& x) {
        return dot(to, noise(to, 1), (forward ? plan.forward(x) : plan.inverse(x)).local());
      };
      expect_near(dot(from, gradient_of(loss, noise(from, 2)), noise(from, 3)), loss(noise(from, 3)));
    }
  }
}

TEST_F(AcrossRanks, GradientsPassATransposeThatOneRankIgnores) {
  const Decomposition rows(MPI_COMM_WORLD, {5, 7}, {0}), columns(MPI_COMM_WORLD, {5, 7}, {1});
  const Array x = random({5, 7}, 1);
  const auto loss = [&](const Tree& p) {
    const PencilArray turned(columns, f64);
    transpose({rows, p.at("x") * p.at("scale")}, turned);
    return mean(PencilArray(columns, rank() == 1 ? zeros_like(turned.local()) : square(turned.local())));
  };
  const Tree found =
      pencil::value_and_grad(MPI_COMM_WORLD, loss, {{"x", block_of(x, rows)}, {"scale", ones({}, f64)}}, {"scale"})
          .second;
  const Array used = x.copy();
  if (ranks() > 1) used(all(), columns.range(1, 1)) = 0;
  expect_near(found.at("x"), block_of(2 * used / 35, rows));
  expect_near(found.at("scale"), 2 * mean(square(used)));
}

TEST_F(AcrossRanks, AFaultInOneLossReachesEveryRank) {
  const Decomposition parts(MPI_COMM_WORLD, {5, 7}, {0});
  const Array x = ones(parts.local_shape(), f64);
  const auto total = [&](const Array& local) { return sum(PencilArray(parts, local)); };
  const auto failing = [&](const Array& local) { return total(is_last_rank() ? local.reshape({99}) : local); };
  EXPECT_THROW(gradient_of(failing, x), ShapeError);
  const auto nested = [&](const Array& local) { return total(value_and_grad(total, local).second); };
  EXPECT_THAT([&] { gradient_of(nested, x); }, ThrowsWith<ValueError>("no other derivative"));
  if (ranks() > 1) {
    EXPECT_THAT([&] { gradient_of([&](const Array& local) { return total(local) + rank(); }, x); },
                ThrowsWith<ValueError>("on rank 0"));
  }
  expect_near(gradient_of(total, x), x);
}

TEST_F(AcrossRanks, APlanTakesWhatWasLoadedFromHdf5) {
  std::optional<ScratchFolder> folder;
  std::string path(4096, '\0');
  if (rank() == 0) (folder.emplace() / "fields.h5").string().copy(path.data(), path.size() - 1);
  MPI_Bcast(path.data(), static_cast<int>(path.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
  path.resize(path.find('\0'));

  const Plan plan(MPI_COMM_WORLD, {5, 7}, {T::dct2, T::dct2}, f64);
  const Decomposition columns(MPI_COMM_WORLD, {5, 7}, {1});
  EXPECT_EQ(columns.grid_position(), Shape{rank()});
  const Array points = columns.coordinates(0, arange(5, f64)) * 7 + columns.coordinates(1, arange(7, f64));
  const Array whole = arange(35, f64).reshape({5, 7});
  pencil::save_hdf5(path, "fields/u", {columns, points});
  expect_near(load_hdf5(path, "fields/u"), whole);
  PencilArray spectrum(plan.output_decomposition(), f64);
  plan.forward(pencil::load_hdf5(path, "fields/u", plan.input_decomposition()), spectrum);
  EXPECT_LE(error_of(spectrum.gather(), Field::of(whole).transformed({T::dct2, T::dct2})), 1e-13);

  if (rank() == 0) std::filesystem::resize_file(path, 1000);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_THAT([&] { pencil::load_hdf5(path, "fields/u", columns); }, ThrowsWith<FileError>("truncated"));
}

}  // namespace
}  // namespace weft::test
