// Compiled functions as the drivers' graphs and command buffers, on stand-ins.
#include <weft/nn.hpp>
#include <weft/transforms.hpp>

#include "backends/stand_in.hpp"
#include "runtime/device.hpp"

namespace weft {
namespace {

using Arrays = std::vector<Array>;
using test::counting;
using test::HasElements;
using test::IsIdenticalTo;
using test::StandIn;
using test::ThrowsWith;

/// Several launches, of which one checks its indices.
std::function<Array(const Array&, const Array&)> compile_centred_rows() {
  const ArrayFunction compiled = compile([](const Arrays& in) {
    const Array taken = take(in[0], in[1], 0);
    return Arrays{cumulative_sum(taken - max(taken), 1)};
  });
  return [=](const Array& x, const Array& rows) { return compiled({x, rows})[0]; };
}

TEST_P(StandIn, IsHandedACompiledFunctionInOnePiece) {
  const ArrayFunction compiled =
      compile([](const Arrays& in) { return Arrays{cumulative_sum(cumulative_sum(in[0] - max(in[0]), 0), 1)}; });
  const Array x = counting({2, 2}, i32);
  for (int i = 0; i < 3; ++i) compiled({x});
  x(1, 1) = 10;
  Array got;
  reset_stats();
  EXPECT_EQ(submissions_of([&] { got = compiled({x})[0]; }), 1);
  EXPECT_EQ(stats().launches, 3);
  EXPECT_THAT(got, HasElements(-10, -19, -18, -27));
}

TEST_P(StandIn, ReportsABadIndexFromAGraph) {
  const auto compiled = compile_centred_rows();
  const Array x = counting({3, 4}, i32), outside = asarray(std::vector{2, 7});
  for (int i = 0; i < 8; ++i) EXPECT_THAT([&] { compiled(x, outside).to_vector<int>(); }, ThrowsWith<IndexError>("7"));
}

TEST_P(StandIn, RunsACompiledFunctionOnMoreArraysThanItKeepsGraphsFor) {
  const auto compiled = compile_centred_rows();
  const Array rows = asarray(std::vector{1});
  std::vector<Array> inputs, results;
  for (int i = 0; i < 300; ++i) {
    inputs.push_back(asarray(std::vector{0, 0, i, 2 * i}).reshape({2, 2}));
    for (int again = 0; again < 2; ++again) compiled(inputs.back(), rows);
    results.push_back(compiled(inputs.back(), rows));
  }
  for (int i = 0; i < 300; ++i) ASSERT_THAT(results[i], HasElements(-i, -i));
}

TEST_P(StandIn, LaunchesOneByOneWhereACaptureFails) {
  const auto compiled = compile_centred_rows();
  const Array x = counting({2, 2}, i32).eval(), rows = asarray(std::vector{1});
  inject("capture");
  for (int i = 0; i < 6; ++i) EXPECT_THAT(compiled(x, rows), HasElements(-1, -1));
}

TEST_P(StandIn, SettlesIntoKeptGraphsInATrainingLoop) {
  const auto train = [](bool is_compiled, std::int64_t& submissions) {
    Arrays weights{sin(counting({9, 9})).eval(), cos(counting({9, 9})).eval(), ones({9}).eval()};
    const Array x = cos(counting({10, 9})).eval();
    const auto loss = [&](const Arrays& w) { return mean(square(matmul(tanh(matmul(x, w[0]) + w[2]), w[1]))); };
    std::function<Arrays(const Arrays&)> step = [&](const Arrays& w) {
      const auto [value, pull] = vjp([&](const Arrays& in) { return Arrays{loss(in)}; }, w);
      Arrays next = pull({ones({})});
      for (std::size_t i = 0; i < next.size(); ++i) next[i] = w[i] - 0.01 * next[i];
      return next;
    };
    if (is_compiled) step = compile(step);
    for (int i = 0; i < 30; ++i) weights = step(weights);
    submissions = submissions_of([&] { weights = step(weights); });
    return weights[0];
  };
  std::int64_t plain = 0, compiled = 0;
  const Array expected = train(false, plain);
  EXPECT_THAT(train(true, compiled), IsIdenticalTo(expected));
  if (vendor() == "hip") {  // where products stand between the graphs
    EXPECT_LT(compiled, plain);
  } else {
    EXPECT_EQ(compiled, 1);
  }
}

}  // namespace
}  // namespace weft
