#include <weft/nn.hpp>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

Array each_of(const std::function<Array(const Array&)>& f, const Array& x) {
  return vmap([&](const Arrays& in) { return Arrays{f(in[0])}; })({x})[0];
}

WEFT_QUICK_SUITE(Vmap);

TEST_P(Vmap, TakesAnyAxisAndNests) {
  const ArrayFunction product = [](const Arrays& in) { return Arrays{in[0] * in[1], in[1]}; };
  const Arrays table = vmap(vmap(product, {none, 0}), {0, none})({array_of({1, 2}), array_of({3, 4, 5})});
  EXPECT_THAT(table[0], HasElements(3, 4, 5, 6, 8, 10));
  EXPECT_THAT(table[1], HasElements(3, 4, 5, 3, 4, 5));
  EXPECT_THAT(vmap(product, {-1, 0})({counting({2, 3}), counting({3})})[0], HasElements(0, 0, 1, 4, 4, 10));
  EXPECT_EQ(each_of([](const Array& x) { return solve(eye(3), sort(x)); }, zeros({0, 3})).shape(), (Shape{0, 3}));
}

TEST_P(Vmap, BatchesUsersMapsReductionsAndKeyedDraws) {
  const auto f = [](const Array& x) {
    const Array clipped = map([](const Value& v) { return minimum(v, 4); }, x);
    return reduce([](const Value& a, const Value& b) { return a + b + 1; }, clipped, -1);
  };
  EXPECT_THAT(each_of(f, counting({2, 3})), HasElements(5, 13));
  const Array keys = counting({2, 4}, u32);
  EXPECT_THAT(each_of([](const Array& key) { return keyed_uniform(key, {5}); }, keys)(1),
              IsIdenticalTo(keyed_uniform(keys(1), {5})));
}

TEST_P(Vmap, LetsTheFunctionWriteWhatItMakesAndReadWhatIsShared) {
  const Array shared = array_of({2});
  const auto f = [&](const Array& x) {
    Array made = array_of({1, 1, 1});
    const Array before = made * 10, tail = made(slice(1, none));
    made(sum(shared).item<int>()) = x(0);
    made(0) += x(1);
    return concat({made, tail, before(slice(2, 3))});
  };
  EXPECT_THAT(each_of(f, counting({2, 2})), HasElements(2, 1, 0, 1, 0, 10, 4, 1, 2, 1, 2, 10));
}

TEST_P(Vmap, RefusesWhatCannotBeBatchedAndWorksOn) {
  const Array x = counting({2, 3}), captured = zeros({3});
  Array kept;
  Rng rng(1);
  const auto refuses = [&](const std::function<Array(const Array&)>& f, const char* words) {
    EXPECT_THAT([&] { each_of(f, x); }, ThrowsWith<ValueError>(words));
  };
  refuses([](const Array& a) { return a * a(0).item<float>(); }, "use where");
  refuses([](const Array& a) { return a(a > 0); }, "use where");
  refuses([&](const Array& a) { return captured.assign(a), a; }, "among the results");
  refuses([&](const Array& a) { return (kept = zeros({3})).assign(a), a; }, "among the results");
  refuses([&](const Array& a) { return a + rng.normal({3}); }, "keyed_uniform");
  refuses([](const Array& a) { return a.assign(1), a; }, "read-only");
  each_of([&](const Array& a) { return kept = a + 1; }, x);
  EXPECT_THAT([&] { kept.eval(); }, ThrowsWith<ValueError>("vmap"));
  const ArrayFunction same = [](const Arrays& in) { return in; };
  EXPECT_THAT([&] { vmap(same)({x, ones({3})}); }, ThrowsWith<ShapeError>("2 positions", "has 3"));
  EXPECT_THAT([&] { vmap(same)({ones({})}); }, ThrowsWith<ShapeError>("no axis"));
  EXPECT_THAT([&] { vmap(same, {2})({x}); }, ThrowsWith<IndexError>("vmap"));
  EXPECT_THAT([&] { vmap(same, {0, 0})({x}); }, ThrowsWith<ValueError>("2 axes"));
  EXPECT_THAT([&] { vmap(same, {none})({x}); }, ThrowsWith<ValueError>("no input"));
  EXPECT_THAT(captured, HasElements(0, 0, 0));
  EXPECT_FALSE(shares_memory(vmap(same)({x})[0], x));
}

TEST_P(Vmap, KeepsEachExamplesIndicesInsideItsOwnArray) {
  const ArrayFunction f = vmap([](const Arrays& in) { return Arrays{take(in[0], in[1], 0)}; });
  EXPECT_THAT(f({counting({2, 3}), array_of({-1, -3}, i32)})[0], HasElements(2, 3));
  EXPECT_THAT([&] { f({counting({2, 3}), array_of({3, 0}, i32)})[0].to_vector<float>(); },
              ThrowsWith<IndexError>("index 3", "extent 3"));
}

TEST_P(Vmap, KeepsACustomDerivative) {
  const ArrayFunction straight_through =
      custom_vjp([](const Arrays& in) { return Arrays{floor(in[0] * in[1])}; },
                 [](const Arrays&, const Arrays&, const Arrays& g) { return Arrays{g[0], 2 * g[0]}; });
  for (const ArrayFunction& f : {vmap(straight_through, {0, none}), compile(vmap(straight_through, {0, none}))}) {
    const Arrays gradients = vjp(f, {counting({3}), ones({})}).second({array_of({1, 2, 3})});
    EXPECT_THAT(gradients[0], HasElements(1, 2, 3));
    EXPECT_THAT(gradients[1], HasElements(12));
  }
}

TEST_P(Vmap, GivesEachExampleItsGradientThroughAnEmbeddingAndARecurrence) {
  const nn::Layer model = nn::chain({nn::embedding(5, 3), nn::dense(3, 4, weft::tanh), nn::layer_norm(4)});
  Rng rng(1);
  const nn::Setup made = nn::setup(rng, model, f64);
  const ArrayFunction f = [&](const Arrays& in) {
    const auto loss = [&](const Tree& p) {
      const auto step = [](const Arrays& carry, const Arrays& x) { return ScanResult{{nn::softmax(carry[0] + x[0])}}; };
      return nn::cross_entropy(scan(step, {zeros({4}, f64)}, {nn::apply(model, in[0], p, made.state).y}).carry[0],
                               in[1]);
    };
    Arrays gradients;
    for (const auto& [name, gradient] : value_and_grad(loss, made.parameters).second) gradients.push_back(gradient);
    return gradients;
  };
  EXPECT_TRUE(matches_a_loop(
      f, {{array_of({0, 4, 4}, i32), full({}, 1, i32)}, {array_of({3, 2, 0}, i32), full({}, 3, i32)}}, {true, true}));
}

}  // namespace
}  // namespace weft::test
