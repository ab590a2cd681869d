// Each of these runs on every rank, so each expects every rank to throw.
#include "pencil/support.hpp"

namespace weft::test {
namespace {

using pencil::Options;

Plan plan_of(const Shape& shape, const std::vector<T>& transforms = {T::fft, T::fft, T::rfft}, DType type = f64,
             const Options& options = {}) {
  return {MPI_COMM_WORLD, shape, transforms, type, default_device(), options};
}

Plan plan_with(const Options& options) { return plan_of({5, 7, 11}, {T::fft, T::fft, T::rfft}, f64, options); }

/// Whatever was refused, the library works on.
class Refusals : public testing::Test {
 protected:
  void TearDown() override {
    auto [input, output] = plan.allocate();
    input.local().assign(1);
    plan.forward(input, output);
    EXPECT_NEAR(sum(output).item<std::complex<double>>().real(), 5 * 7 * 11, 1e-9);
  }

  const Plan plan = plan_with({});
};

TEST_F(Refusals, NameWhatIsWrongWithAPlan) {
  EXPECT_THAT([] { plan_with({{ranks() + 1}}); }, ThrowsWith<ValueError>("process grid", "does not match"));
  EXPECT_THAT([] { plan_with({{-1, -ranks()}}); }, ThrowsWith<ValueError>("process grid"));
  EXPECT_THAT([] { plan_of({4, 4}); }, ThrowsWith<ValueError>("needs 2 transforms", "[fft, fft, rfft]"));
  EXPECT_THAT([] { plan_of({4, 4}, {T::rfft, T::fft}); }, ThrowsWith<ValueError>("only on the last axis"));
  EXPECT_THAT([] { plan_of({4, 4}, {T::fft, T::rfft}, c64); }, ThrowsWith<TypeError>("real input"));
  EXPECT_THAT([] { plan_of({4, 4}, {T::fft, T::fft}, i32); }, ThrowsWith<TypeError>("i32"));
  EXPECT_THAT([] { plan_of({4, 4}, {T::fft, static_cast<T>(99)}); }, ThrowsWith<ValueError>("99"));
  EXPECT_THAT([] { plan_of({4, 1}, {T::fft, T::dct1}); }, ThrowsWith<ValueError>("2 points"));
  EXPECT_THAT([] { plan_of({4}, {T::fft}); }, ThrowsWith<ShapeError>("two axes"));
  EXPECT_THAT([] { plan_of({4, 0, 4}); }, ThrowsWith<ValueError>("1 point"));
  EXPECT_THAT([] { plan_of({4, -4, 4}); }, ThrowsWith<ShapeError>("negative"));
  EXPECT_THAT([] { plan_of({1 << 30, 1 << 30, 1 << 30}); }, ThrowsWith<ShapeError>("2^56"));
  EXPECT_THROW(plan_of({1 << 18, 1 << 18, 1 << 18}), OutOfMemory);
  EXPECT_THAT([] { Plan(MPI_COMM_NULL, {4, 4}, {T::fft, T::fft}, c64); }, ThrowsWith<ValueError>("MPI_COMM_NULL"));
  EXPECT_THROW(plan.wavenumbers(3), IndexError);
  EXPECT_THROW(plan.wavenumbers(0, 0), ValueError);
}

TEST_F(Refusals, ReachEveryRankFromOneThatHasTheWrongArray) {
  auto [input, output] = plan.allocate();
  const auto forward_with = [&, good = input, to = output](const PencilArray& bad) {
    PencilArray target = to;
    plan.forward(is_last_rank() ? bad : good, target);
  };
  EXPECT_THAT([&] { forward_with(plan_of({4, 4, 4}).allocate_input()); },
              ThrowsWith<ValueError>("has shape [4, 4, 4]"));
  EXPECT_NO_THROW(forward_with(plan_with({}).allocate_input()));
  EXPECT_THAT([&] { forward_with(plan.allocate_output()); }, ThrowsWith<ValueError>("output was given as its input"));
  EXPECT_THAT([&] { forward_with({}); }, ThrowsWith<ValueError>("default-constructed"));
  EXPECT_NO_THROW(forward_with(input.copy()));

  const Array local = input.local();
  EXPECT_THAT([&] { plan.forward(is_last_rank() ? zeros({9}) : local); }, ThrowsWith<ShapeError>("[9]"));
  EXPECT_THAT([&] { plan.forward(is_last_rank() ? local.astype(c128) : local); }, ThrowsWith<TypeError>("c128"));
  const Device other = device(default_device().spec() + ",max-group=32");
  EXPECT_THAT([&] { plan.forward(is_last_rank() ? local.to(other) : local); }, ThrowsWith<DeviceError>("max-group"));
}

TEST_F(Refusals, ReachEveryRankFromOneThatFailsOnTheWay) {
  const Device poor = device(default_device().spec() + ",no-f64,strict");
  const Plan doomed(MPI_COMM_WORLD, {48, 48, 94}, {T::fft, T::fft, T::rfft}, f64,
                    is_last_rank() ? poor : default_device());
  Plan::Buffers buffers = doomed.allocate();
  EXPECT_THAT([&] { doomed.forward(buffers.input, buffers.output); }, ThrowsWith<Unsupported>("f64"));
}

TEST(DelayedErrors, ReachEveryRankWithTheirType) {
  if (!default_device().spec().starts_with("opencl")) GTEST_SKIP() << "it needs a device that reports errors late";
  const Decomposition rows(MPI_COMM_WORLD, {2 * ranks(), 2}, 0);
  const auto total = [&] { return sum(PencilArray(rows, linalg::inv(is_last_rank() ? ones({2, 2}) : eye(2)))); };
  EXPECT_THAT(total, ThrowsWith<LinAlgError>("inv", "singular"));
  EXPECT_EQ(sum(PencilArray(rows, eye(2))).item<int>(), 2 * ranks());
}

TEST_F(Refusals, IncludeAGradientThatWouldHaveToCrossRanks) {
  const Decomposition& blocks = plan.input_decomposition();
  const auto through = [&](const std::function<void(const PencilArray&)>& call) {
    const auto f = [=](const Array& x) { return call({blocks, is_last_rank() ? x : stop_gradient(x)}), x; };
    return [=] { vjp(f, ones(blocks.local_shape(), f64)); };
  };
  const auto refused = [](const char* operation) { return ThrowsWith<ValueError>(operation, "no gradient"); };
  EXPECT_THAT(through([](const PencilArray& x) { sum(x); }), refused("pencil::sum"));
  EXPECT_THAT(through([](const PencilArray& x) { x.gather(); }), refused("pencil::gather"));
  EXPECT_THAT(through([&](const PencilArray& x) { transpose(x, {blocks, f64}); }), refused("pencil::transpose"));
  EXPECT_THAT(through([&](const PencilArray& x) { plan.forward(x.local()); }), refused("pencil::Plan"));

  const ArrayFunction total = custom_vjp(
      [&](const std::vector<Array>& in) { return std::vector{sum(PencilArray(blocks, in[0]))}; },
      [](const auto& in, const auto&, const auto& g) { return std::vector{broadcast_to(g[0], in[0].shape())}; });
  const Array gradient = vjp(total, {ones(blocks.local_shape(), f64)}).second({ones({}, f64)})[0];
  EXPECT_EQ(sum(PencilArray(blocks, gradient)).item<int>(), 5 * 7 * 11);
}

TEST_F(Refusals, ShowHowTheRanksDisagree) {
  if (ranks() == 1) GTEST_SKIP() << "it needs two ranks";
  const bool odd = is_last_rank();
  EXPECT_THAT([&] { plan_of({4, 4, odd ? 5 : 4}); }, ThrowsWith<ValueError>("disagree", "[4, 4, 4]", "[4, 4, 5]"));
  EXPECT_THAT([&] { plan_of({4, 4}, {T::fft, odd ? T::fft : T::rfft}); }, ThrowsWith<ValueError>("disagree"));
  EXPECT_THAT([&] { plan_of({4, 4}, {T::fft, T::fft}, odd ? c64 : c128); }, ThrowsWith<ValueError>("c64", "c128"));
  EXPECT_THAT([&] { plan_with({.in_place = odd}); }, ThrowsWith<ValueError>("in place"));
  EXPECT_THAT([&] { plan_with({{1, 1, ranks()}}); }, ThrowsWith<ValueError>("leave the last axis"));
  EXPECT_THAT([&] { Decomposition(MPI_COMM_WORLD, {4, 4}, odd ? 1 : 0); }, ThrowsWith<ValueError>("disagree"));

  const Plan twin = plan_with({});
  const Array input = plan.allocate_input().local();
  const PencilArray output = plan.allocate_output();
  EXPECT_THAT([&] { (odd ? twin : plan).forward(input); }, ThrowsWith<ValueError>("disagree"));
  EXPECT_THAT([&] { odd ? plan.inverse(output.local()) : plan.forward(input); },
              ThrowsWith<ValueError>("inverse", "forward"));
  EXPECT_THAT([&] { output.gather(rank()); }, ThrowsWith<ValueError>("disagree"));
  EXPECT_THAT([&] { odd ? sum(output) : output.gather(); }, ThrowsWith<ValueError>("sum", "gather"));
}

TEST_F(Refusals, NameWhatIsWrongWithAnArray) {
  EXPECT_THAT([] { Decomposition(MPI_COMM_WORLD, {4, 4}, {0, -2}); }, ThrowsWith<IndexError>("repeated"));
  EXPECT_THAT([] { Decomposition(MPI_COMM_WORLD, {4, 4}, 0, {1, ranks()}); }, ThrowsWith<ValueError>("one extent"));
  const Decomposition rows(MPI_COMM_WORLD, {4, 4}, 0);
  const PencilArray x(rows, f32);
  EXPECT_THROW(rows.range(0, ranks()), IndexError);
  EXPECT_THROW(PencilArray(rows, f32, default_device(), {1}), ValueError);
  EXPECT_THROW(PencilArray(rows, zeros({5, 5})), ShapeError);
  EXPECT_THROW(x.gather(-1), ValueError);
  EXPECT_THROW(x.scatter(zeros({4, 5})), ShapeError);
  EXPECT_THROW(transpose(x, PencilArray(rows, f64)), TypeError);
  EXPECT_THROW(transpose(x, PencilArray(Decomposition(MPI_COMM_SELF, {4, 4}, 0), f32)), ValueError);
}

}  // namespace
}  // namespace weft::test
