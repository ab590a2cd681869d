// Attention against the plain formula in f64, and decoding from a cache against a whole pass.
#include "nn/support.hpp"
#include "runtime/device.hpp"
#include "schedule/choice.hpp"

namespace weft::test {
namespace {

using ops::Schedule;

Array plainly(const Arrays& in, const nn::AttentionOptions& options) {
  const std::int64_t queries = in[0].shape()[-2], keys = in[1].shape()[-2],
                     share = in[0].shape()[-3] / in[1].shape()[-3];
  Array scores = matmul(in[0], repeat(in[1], share, -3).T()) * options.scale.value_or(1 / std::sqrt(in[0].shape()[-1]));
  Array seen = ones({queries, keys}, boolean);
  if (options.causal) seen = tril(seen, keys - queries);
  if (options.mask.has_value() && options.mask.dtype() == boolean) seen = seen && options.mask;
  if (options.mask.has_value() && options.mask.dtype() != boolean) scores = scores + options.mask;
  return matmul(where(seen, nn::softmax(where(seen, scores, -1e300)), 0), repeat(in[2], share, -3));
}

void check(const Shape& q, std::int64_t key_heads, std::int64_t keys, std::int64_t features,
           const nn::AttentionOptions& options, DType type = f32, double tolerance = 1e-5) {
  SCOPED_TRACE(testing::Message() << q << " by " << keys);
  Arrays given{noise(q, type, 1), noise({q[0], key_heads, keys, q[3]}, type, 2),
               noise({1, keys, key_heads, features}, type, 3).permute({0, 2, 1, 3})};
  const auto [y, pullback] =
      vjp([&](const Arrays& in) { return Arrays{nn::attention(in[0], in[1], in[2], options)}; }, given);
  const Array cotangent = noise(y[0].shape(), type, 4);
  const Arrays gradients = pullback({cotangent});

  const DeviceScope scope(cpu());
  const auto exact = [](const Array& x) { return x.to(cpu()).astype(f64).eval(); };
  std::ranges::transform(given, given.begin(), exact);
  nn::AttentionOptions moved = options;
  if (moved.mask.has_value()) moved.mask = moved.mask.to(cpu());
  const auto [expected, pull_exactly] = vjp([&](const Arrays& in) { return Arrays{plainly(in, moved)}; }, given);
  EXPECT_EQ(y[0].dtype(), type);
  EXPECT_THAT(y[0], IsNear(expected[0], tolerance));
  const Arrays wanted = pull_exactly({exact(cotangent)});
  for (std::size_t i = 0; i < 3; ++i) EXPECT_THAT(gradients[i], IsNear(wanted[i], tolerance)) << i;
}

WEFT_SUITE(Attention);

TEST_P(Attention, IsRightOverSeveralBlocksAndForOneQuery) {
  check({1, 2, 70, 5}, 1, 131, 18, {.causal = true});
  check({1, 2, 1, 5}, 1, 131, 18, {.causal = true});
}

WEFT_QUICK_SUITE(AttentionSchedules);

TEST_P(AttentionSchedules, TakeMasksAndQueriesThatSeeNoKey) {
  for (const auto& [forward, backward] : {std::pair(Schedule::attention_by_rows, Schedule::attention_in_one_pass),
                                          {Schedule::attention_in_tiles, Schedule::attention_in_two_passes}}) {
    for (const Schedule schedule : {forward, backward}) {
      const ops::ForcedSchedule forced(schedule);
      check({2, 2, 9, 4}, 2, 6, 3, {.causal = true, .mask = noise({2, 1, 9, 6}) > -0.5});
      check({2, 2, 9, 4}, 2, 6, 3, {.mask = noise({6}), .scale = -2});
      EXPECT_GT(forced.uses(), 0);
    }
  }
}

TEST_P(AttentionSchedules, RunOnMatrixUnits) {
  if (runtime::state_of(default_device()).target.is_cpu) GTEST_SKIP() << "this is no GPU";
  const ops::ForcedSchedule forced(Schedule::matrix_tiles);
  check({1, 2, 70, 5}, 1, 67, 18, {.causal = true});
  check({2, 1, 9, 4}, 1, 37, 3, {.mask = noise({2, 1, 9, 37}) > 1, .scale = -2}, f16, 2e-3);
  check({1, 1, 6, 16}, 1, 7, 16, {}, bf16, 1e-2);
  const Array huge = 1e6 * noise({5, 4}), v = noise({5, 3}, f32, 2);  // each query sees one key alone
  const auto loss = [&](const Array& values) { return sum(nn::attention(huge, huge, values, {.scale = 0.3})); };
  EXPECT_THAT(sum(value_and_grad(loss, v).second), IsNear(full({}, 15)));
  EXPECT_GE(forced.uses(), 8);
}

TEST_P(AttentionSchedules, GiveTheSameBitsInOnePassAndInTwo) {
  const auto gradients = [](Schedule schedule) {
    const ops::ForcedSchedule forced(schedule);
    const auto loss = [](const Array& x) { return sum(square(nn::attention(x(0), x(1), x(2), {.causal = true}))); };
    return value_and_grad(loss, noise({3, 1, 101, 5})).second.eval();
  };
  EXPECT_THAT(gradients(Schedule::attention_in_one_pass), IsIdenticalTo(gradients(Schedule::attention_in_two_passes)));
}

TEST_P(AttentionSchedules, TakeOtherTypes) {
  check({1, 1, 6, 4}, 1, 7, 4, {}, f64, 1e-13);
  check({1, 1, 6, 4}, 1, 7, 4, {}, bf16, 1e-2);
}

TEST_P(AttentionSchedules, KeepTheirWeightsUnderAHugeMaskAndHideBadKeys) {
  const Array q = noise({5, 4}), v = noise({6, 3}, f32, 2), k = noise({6, 4}, f32, 3);
  const auto loss = [&](const Array& values) { return sum(nn::attention(q, k, values, {.mask = full({6}, -1e30)})); };
  EXPECT_THAT(value_and_grad(loss, v).second, IsNear(full({6, 3}, 5.0 / 6)));  // all the scores round to one number

  const Array spoilt = where(arange(6, i32)(all(), newaxis) < 4, k, std::nan(""));
  const Array expected = nn::attention(q, k(slice(0, 4)), v(slice(0, 4)));
  EXPECT_THAT(nn::attention(q, spoilt, v, {.mask = arange(6, i32) < 4}), IsNear(expected));
  EXPECT_THAT(nn::attention(q, spoilt, v, {.mask = log((arange(6, i32) < 4).astype(f32))}), IsNear(expected));
  EXPECT_THAT(all(isnan(nn::attention(q, spoilt, v))), HasElements(1));
}

TEST_P(AttentionSchedules, TurnFeaturesByTheirPositions) {
  const Array x = array_of({1, 2, 3, 4}, {1, 4}), at = array_of({2}, i32);
  const double c = std::cos(2.0), s = std::sin(2.0), d = std::cos(0.2), t = std::sin(0.2);
  EXPECT_THAT(nn::rotary(x, at, {100}), IsNear(array_of({c - 3 * s, 2 * d - 4 * t, s + 3 * c, 2 * t + 4 * d}, {1, 4})));
  EXPECT_THAT(nn::rotary(x, at, {100, true}),
              IsNear(array_of({c - 2 * s, s + 2 * c, 3 * d - 4 * t, 3 * t + 4 * d}, {1, 4})));
}

class Decoding : public testing::Test {
 protected:
  nn::Output decode(const Array& x, const Tree& state) const {
    return nn::apply(model_, x, net_.parameters, state, nn::Mode::test);
  }

  DeviceScope scope_{cpu()};
  nn::Layer model_ = nn::named_chain(
      {{"block",
        nn::transformer_block(
            16, 4, {.attention = {.causal = true, .key_heads = 2, .rotary = nn::RotaryOptions(), .cache = 80}})}});
  nn::Setup net_ = set_up(model_);
  Array x_ = noise({2, 80, 16});
};

TEST_F(Decoding, GivesWhatAWholePassDoesUntilTheCacheIsFull) {
  nn::Output out = decode(x_(all(), slice(0, 7)), net_.state);
  Arrays steps{out.y};
  for (int i = 7; i < 80; ++i) {
    if (i == 8) reset_stats();
    out = decode(x_(all(), slice(i, i + 1)), out.state);
    steps.push_back(out.y.eval());
  }
  EXPECT_EQ(stats().compiles, 0);
  EXPECT_THAT(concat(steps, 1), IsNear(nn::apply(model_, x_, net_.parameters, net_.state).y));
  EXPECT_THAT([&] { decode(x_(all(), slice(0, 1)), out.state); },
              ThrowsWith<ShapeError>("block.self_attn", "full", "80 of 80", "[2, 2, 1, 4]"));
  EXPECT_THAT([&] { decode(x_(slice(0, 1), slice(0, 1)), decode(x_(all(), slice(0, 7)), {}).state); },
              ThrowsWith<ShapeError>("block.self_attn.keys", "[2, 2, 7, 4]"));
  EXPECT_THAT(decode(x_(all(), slice(0, 7)), nn::reset(model_, out.state)).y, IsIdenticalTo(steps[0]));
}

TEST_F(Decoding, MayBranchFromAnOldState) {
  const Tree start = decode(x_(all(), slice(0, 7)), net_.state).state;
  const Tree first = decode(x_(all(), slice(7, 8)), start).state,
             second = decode(x_(all(), slice(20, 21)), start).state;
  const std::string name = "block.self_attn.keys";
  EXPECT_TRUE(shares_memory(first.at(name), start.at(name)));
  EXPECT_FALSE(shares_memory(second.at(name), start.at(name)));
  EXPECT_THAT(decode(x_(all(), slice(8, 9)), first).y,
              IsNear(decode(x_(all(), slice(0, 9)), net_.state).y(all(), slice(8, 9))));
}

TEST_F(Decoding, IsNotNeededToHideThePaddingOfABatch) {
  const nn::Layer encoder = nn::transformer_block(16, 4);
  const Tree parameters = set_up(encoder).parameters;
  const Array y = nn::apply(encoder, nn::Sequences(x_(all(), slice(0, 7)), array_of({7, 4}, i32)), parameters, {}).y;
  EXPECT_THAT(y(slice(1, 2), slice(0, 4)), IsNear(nn::apply(encoder, x_(slice(1, 2), slice(0, 4)), parameters, {}).y));
  EXPECT_THAT([&] { nn::apply_many(model_, {x_, ones({3, 80}, boolean)}, net_.parameters, {}); },
              ThrowsWith<ShapeError>("block.self_attn", "[3, 80]", "[2, 4, 80, 80]"));
}

TEST(AttentionMemory, IsLinearInTheLength) {
  const DeviceScope scope(cpu());
  const Array x = noise({3, 1, 2048, 5});
  reset_stats();
  const std::int64_t before = stats().live_bytes;
  value_and_grad([](const Array& in) { return sum(square(nn::attention(in(0), in(1), in(2), {.causal = true}))); }, x)
      .second.eval();
  EXPECT_LT(stats().peak_bytes - before, 1 << 20);  // the scores would take 16 times that
}

TEST(AttentionErrors, NameTheirCause) {
  const Array q = ones({1, 4, 3, 8});
  EXPECT_THAT([&] { nn::attention(q, ones({1, 3, 5, 8}), ones({1, 3, 5, 8})); },
              ThrowsWith<ShapeError>("3 heads", "[1, 4, 3, 8]"));
  EXPECT_THAT([&] { nn::attention(q, ones({1, 4, 5, 7}), ones({1, 4, 5, 8})); },
              ThrowsWith<ShapeError>("same features"));
  EXPECT_THAT([&] { nn::attention(q, q, q, {.mask = ones({3}, i32)}); }, ThrowsWith<TypeError>("i32", "mask != 0"));
  EXPECT_THAT([&] { nn::attention(q, q, q.astype(c64)); }, ThrowsWith<TypeError>("c64"));
  EXPECT_THAT([&] { nn::multi_head_attention(10, 4); }, ThrowsWith<ShapeError>("4 heads", "10 features"));
  EXPECT_THAT(nn::attention(ones({2, 1}), ones({0, 1}), ones({0, 2})), HasElements(0, 0, 0, 0));
}

}  // namespace
}  // namespace weft::test
