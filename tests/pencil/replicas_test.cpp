// Training on several ranks.
#include <weft/nn.hpp>

#include "pencil/support.hpp"

namespace weft::test {
namespace {

TEST(Replicas, TakeTheStepsOfOneProcessWithTheWholeBatch) {
  const nn::Layer model = nn::chain({nn::dense(3, 4, nn::relu), nn::dense(4, 1)});
  Rng own(rank()), last(ranks() - 1);
  const Tree parameters = pencil::broadcast(MPI_COMM_WORLD, nn::setup(own, model).parameters, ranks() - 1);
  const Tree expected = nn::setup(last, model).parameters;
  const auto gradients = [&](const Tree& at, const Array& x) {
    return value_and_grad([&](const Tree& p) { return mean(square(nn::apply(model, x, p, {}).y)); }, at).second;
  };
  const Array x = Rng(9).normal({5, 3}),
              part = x(slice(rank(), none, ranks()));  // unequal, and on six ranks one is empty
  const Tree found =
      pencil::mean_over_ranks(MPI_COMM_WORLD, gradients(parameters, part), static_cast<double>(part.shape()[0]));
  for (const auto& [name, gradient] : gradients(expected, x)) {
    EXPECT_EQ(parameters.at(name).to_vector<float>(), expected.at(name).to_vector<float>());
    EXPECT_LT(error_of(found.at(name), Field::of(gradient)), 1e-5) << name;
  }
}

TEST(Replicas, AverageEachFloatingTypeAndLeaveTheRest) {
  const Tree means = pencil::mean_over_ranks(
      MPI_COMM_WORLD,
      {{"a", full({2}, rank(), bf16)}, {"b", full({}, 2 * rank(), f64)}, {"key", full({4}, rank(), u32)}});
  EXPECT_EQ(means.at("a").dtype(), bf16);
  EXPECT_EQ(means.at("a")(1).item<double>(), (ranks() - 1) / 2.0);
  EXPECT_EQ(means.at("b").item<double>(), ranks() - 1);
  EXPECT_EQ(means.at("key")(0).item<int>(), rank());
}

TEST(Replicas, FailTogether) {
  EXPECT_THAT([] { pencil::mean_over_ranks(MPI_COMM_WORLD, {}, is_last_rank() ? -1 : 1); },
              ThrowsWith<ValueError>("weight"));
  EXPECT_THAT([] { pencil::broadcast(MPI_COMM_WORLD, {}, ranks()); }, ThrowsWith<IndexError>("no rank"));
  if (ranks() == 1) return;
  EXPECT_THAT([] { pencil::mean_over_ranks(MPI_COMM_WORLD, {{"w", ones({is_last_rank() ? 2 : 3})}}); },
              ThrowsWith<ValueError>("[2]", "[3]"));
}

}  // namespace
}  // namespace weft::test
