// What `scan` gives, against the same steps written out one by one, and against finite differences.
#include "linalg/on_host.hpp"
#include "transforms/recurrences.hpp"

namespace weft::test {
namespace {

class Scan : public OnEveryDevice {
 protected:
  /// A device whose kernels compile slowly gets the first few. `reference` runs its schedules for all.
  static std::vector<Recurrence> sample(std::vector<Recurrence> all, std::size_t few) {
    if (gets_a_sample(GetParam())) all.resize(few);
    return all;
  }
};
INSTANTIATE_TEST_SUITE_P(On, Scan, testing::ValuesIn(device_specs()), name_of_spec);

TEST_P(Scan, SumsInBothDirections) {
  const ScanStep add = [](const Arrays& c, const Arrays& x) { return ScanResult{{c[0] + x[0]}, {c[0] + x[0]}}; };
  const Array x = array_of({1, 2, 3, 4}, i32), start = array_of({10}, {}, i32);
  EXPECT_THAT(scan(add, {start}, {x}).outputs[0], HasElements(11, 13, 16, 20));
  const ScanResult back = scan(add, {start}, {x}, {.reverse = true});
  EXPECT_THAT(back.outputs[0], HasElements(20, 19, 17, 14));
  EXPECT_THAT(back.carry[0], HasElements(20));
  EXPECT_THAT(start, HasElements(10));
}

TEST_P(Scan, FusedStepsAndTheirGradientsAreThoseOfAPlainLoop) {
  bool reverse = false;
  for (const Recurrence& each : sample(fusable(), 1)) {
    reverse = !reverse;
    int calls = 0;
    Recurrence counted = each;
    counted.body = [&](const Arrays& c, const Arrays& x, const Arrays& k) { return ++calls, each.body(c, x, k); };
    EXPECT_TRUE(are_close(with_gradients(counted.function(true, reverse))(each.arguments(3)),
                          on_reference(with_gradients(each.function(false, reverse)), each, 3), 1e-12))
        << each.name;
    EXPECT_EQ(calls, 1) << each.name;
  }
}

TEST_P(Scan, RandomStepsAreThoseOfAPlainLoop) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  for (int seed = 0; seed < (GetParam().starts_with("reference") ? 60 : 2) * effort(); ++seed) {
    const Recurrence each = random_recurrence(seed);
    EXPECT_TRUE(are_close(with_gradients(each.function(true, seed % 2 == 0))(each.arguments(3)),
                          on_reference(with_gradients(each.function(false, seed % 2 == 0)), each, 3), 1e-11))
        << each.name;
  }
}

TEST_P(Scan, OtherStepsAreCapturedOnceAndReplayed) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << "this device compiles slowly";
  for (const Recurrence& each : unfusable()) {
    for (const std::int64_t steps : {3, 9}) {  // a plan repays only the longer
      int calls = 0;
      Recurrence counted = each;
      counted.body = [&](const Arrays& c, const Arrays& x, const Arrays& k) { return ++calls, each.body(c, x, k); };
      EXPECT_TRUE(are_close(with_gradients(counted.function(true, true))(each.arguments(steps)),
                            on_reference(with_gradients(each.function(false, true)), each, steps), 1e-12))
          << each.name;
      EXPECT_EQ(calls, each.name == "write" ? steps : 1) << each.name;
    }
  }
}

TEST(ScanGradients, MatchDifferencesToSecondOrder) {
  const DeviceScope scope(device("reference"));
  for (const std::vector<Recurrence>& list : {fusable(), unfusable()}) {
    for (const Recurrence& each : list) {
      EXPECT_TRUE(matches_differences(each.function(true), each.arguments(2))) << each.name;
      EXPECT_TRUE(matches_differences(gradient_of(each.function(true, true)), each.arguments(2))) << each.name;
    }
  }
}

TEST(ScanGradients, ReachOnlyWhatIsWanted) {
  const DeviceScope scope(device("reference"));
  const Recurrence cell = two_stages(2, 3, 4);
  const Arrays all = cell.arguments(3);
  for (std::size_t wanted = 0; wanted < all.size(); ++wanted) {
    const ArrayFunction of_one = [&](const Arrays& given) {
      Arrays arguments = all;
      arguments[wanted] = given[0];
      return Arrays{cell.function(true)(arguments)[0]};
    };
    EXPECT_TRUE(matches_differences(of_one, {all[wanted]})) << wanted;
  }
}

TEST(ScanGradients, PassComplexAndIntegerCarries) {
  const DeviceScope scope(device("reference"));
  const ArrayFunction f = [](const Arrays& in) {
    const ScanStep step = [&](const Arrays& c, const Arrays& x) {
      return ScanResult{{c[0] * in[2] + x[0] * c[1], c[1] + (abs(c[0]) > 0.5)}, {abs(c[0]), c[1]}};
    };
    const ScanResult end = scan(step, {in[0], ones({3}, i32)}, {in[1]});
    return Arrays{end.carry[0], end.outputs[0], end.outputs[1]};
  };
  EXPECT_TRUE(matches_differences(f, {strided({3}, 1, c128), strided({4, 3}, 2), strided({3}, 3, c128)}));
}

TEST_P(Scan, KeepsTheRoundingOfNarrowTypes) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Recurrence cell = elman(3, 4, 9);
  const auto run = [&](DType type) { return cell.function(true)(cell.arguments(3, type)); };
  EXPECT_EQ(run(f16)[1].dtype(), f16);
  EXPECT_TRUE(are_close(run(f16), on_reference(cell.function(false), cell, 3, f16), 2e-3));
}

TEST(ScanEffects, HappenAtEveryStep) {
  const DeviceScope scope(device("reference"));
  Rng rng(1), same(1);
  const ScanStep draw = [&](const Arrays& c, const Arrays&) { return ScanResult{c, {rng.uniform({2})}}; };
  EXPECT_THAT(scan(draw, {}, {arange(3)}).outputs[0],
              IsIdenticalTo(stack({same.uniform({2}), same.uniform({2}), same.uniform({2})})));

  Array total = zeros({});
  std::vector<int> seen;
  scan([&](const Arrays& c, const Arrays& x) { return total += x[0], ScanResult{c}; }, {}, {array_of({1, 2, 3})});
  scan([&](const Arrays& c, const Arrays& x) { return seen.push_back(x[0].item<int>()), ScanResult{c}; }, {},
       {arange(3)});
  EXPECT_THAT(total, HasElements(6));
  EXPECT_THAT(seen, testing::ElementsAre(0, 1, 2));
}

TEST(ScanErrors, NameTheirCause) {
  const DeviceScope scope(device("reference"));
  const Array x = counting({3, 2}), h = counting({2});
  const auto run = [&](const std::function<Arrays(const Array&)>& next, const Arrays& inputs) {
    return [=] { scan([&](const Arrays& c, const Arrays&) { return ScanResult{next(c[0])}; }, {h}, inputs); };
  };
  const auto keep = [](const Array& c) { return Arrays{c}; };
  EXPECT_THAT(run(keep, {}), ThrowsWith<ValueError>("no input"));
  EXPECT_THAT(run(keep, {x(slice(0, 0))}), ThrowsWith<ValueError>("no steps"));
  EXPECT_THAT(run(keep, {x, h}), ThrowsWith<ShapeError>("3 steps", "has 2"));
  EXPECT_THAT(run(keep, {h(0)}), ThrowsWith<ShapeError>("no axis"));
  EXPECT_THAT(run([](const Array& c) { return Arrays{c, c}; }, {x}), ThrowsWith<ValueError>("2 arrays", "not 1"));
  EXPECT_THAT(run([](const Array& c) { return Arrays{c(0)}; }, {x}), ThrowsWith<ShapeError>("[2]", "[]"));
  EXPECT_THAT(run([](const Array& c) { return Arrays{c > 0}; }, {x}), ThrowsWith<TypeError>("f32", "bool"));
  EXPECT_THAT(run([](const Array&) { return Arrays(1); }, {x}), ThrowsWith<ValueError>("holds nothing"));
  EXPECT_THAT(run([&](const Array& c) { return Arrays{matmul(c, x)}; }, {x}), ThrowsWith<ShapeError>("matmul"));
  EXPECT_NO_THROW(run(keep, {x})());
}

}  // namespace
}  // namespace weft::test
