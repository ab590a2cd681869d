// What a training loop needs beside a loss and an optimizer.
#include <set>

#include "nn/support.hpp"

namespace weft::test {
namespace {

using testing::ElementsAre;

class TrainingLoops : public testing::Test {
  DeviceScope scope_{device("reference")};
};

std::vector<int> epoch_of(nn::Loader& loader) {
  std::vector<int> seen;
  for (const Tree& batch : loader) {
    for (const int each : batch.at("x").to_vector<int>()) seen.push_back(each);
  }
  return seen;
}

TEST_F(TrainingLoops, LoadEachExampleOnceInEachEpoch) {
  const Tree data{{"x", counting({11}, i32)}, {"y", counting({11, 2})}};
  nn::Loader plain(data, {.batch_size = 4, .drop_last = true, .device = cpu()});
  EXPECT_THAT(epoch_of(plain), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_EQ(plain.next().at("y").device(), cpu());

  nn::Loader loader(data, {.batch_size = 4, .shuffle = true}),
      again(data, {.batch_size = 4, .shuffle = true, .fetch_ahead = false});
  const std::vector<int> first = epoch_of(loader);
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(data.at("x").to_vector<int>()));
  EXPECT_EQ(epoch_of(again), first);
  EXPECT_NE(epoch_of(loader), first);
  const Tree batch = loader.next();
  EXPECT_THAT(batch.at("y")(all(), 0), IsNear(2 * batch.at("x"), 0));
  again.restore(loader.state());
  EXPECT_EQ(again.epoch(), 2);
  EXPECT_EQ(epoch_of(again), epoch_of(loader));

  std::set<int> dealt;
  for (int shard = 0; shard < 3; ++shard) {
    nn::Loader part(data, {.batch_size = 2, .shuffle = true, .shard = shard, .shards = 3});
    for (const int each : epoch_of(part)) EXPECT_TRUE(dealt.insert(each).second);
  }
  EXPECT_EQ(dealt.size(), 9U);
}

TEST_F(TrainingLoops, LoseNoBatchToAnError) {
  int calls = 0;
  nn::Loader loader(3, [&](const std::vector<std::int64_t>& indices) {
    if (++calls == 2) throw FileError("unreadable");
    return Tree{{"x", asarray(indices)}};
  });
  EXPECT_EQ(loader.next().at("x").device(), default_device());
  EXPECT_THAT([&] { loader.next(); }, ThrowsWith<FileError>("unreadable"));
  EXPECT_THAT(epoch_of(loader), ElementsAre(1, 2));
  EXPECT_THAT([] { nn::Loader({{"x", ones({3})}, {"y", ones({4, 1})}}); }, ThrowsWith<ShapeError>("[3]", "[4, 1]"));
  EXPECT_THAT([] { nn::Loader({{"x", ones({3})}}, {.batch_size = 4, .drop_last = true}); },
              ThrowsWith<ValueError>("3 examples"));
}

TEST_F(TrainingLoops, FollowASchedule) {
  const nn::Schedule cosine = nn::schedule::warmup(3, nn::schedule::cosine(4, 2, 4));
  const std::vector<double> rates{1, 2, 3, 4, 3 + std::sqrt(0.5), 3, 3 - std::sqrt(0.5), 2, 2};
  EXPECT_EQ(nn::schedule::linear(1, 0, 4)(1), 0.75);
  EXPECT_EQ(nn::schedule::exponential(8, 0.5, 3)(7), 2);
  for (const bool compiles : {false, true}) {
    nn::SGD optimizer(0);
    optimizer.set_schedule(cosine);
    const TreeFunction plain = [&](const Tree& p) { return optimizer.step(p, {{"w", -ones({})}}); },
                       step = compiles ? compile(plain) : plain;
    for (const double rate : rates) EXPECT_NEAR(step({{"w", zeros({})}}).at("w").item<double>(), rate, 1e-6);
    optimizer.restore(nn::SGD(7).state());
    EXPECT_EQ(optimizer.rate(), 1);
    optimizer.set_schedule([](std::int64_t done) { return done == 0 ? 1.0 : -1.0; });
    step({{"w", zeros({})}});
    EXPECT_THAT([&] { step({{"w", zeros({})}}); }, ThrowsWith<ValueError>("scheduled rate"));
  }
}

TEST_F(TrainingLoops, GiveEachGroupItsOptimizer) {
  const Tree parameters{{"body.bias", ones({1})}, {"body.weight", ones({1, 1})}, {"body2.weight", ones({1, 1})}};
  nn::ParameterGroups groups;
  groups.add([](const std::string& /*name*/, const Array& p) { return p.ndim() < 2; }, nn::SGD(0.5));
  const nn::Adam& adam = groups.add("body", nn::Adam(0.25));
  EXPECT_THAT([&] { groups.step(parameters, parameters); }, ThrowsWith<ValueError>("body2.weight"));
  groups.add("", nn::SGD(2));
  const Tree fresh = groups.state(), next = compile([&](const Tree& p) { return groups.step(p, p); })(parameters);
  EXPECT_TRUE(are_near(
      next, {{"body.bias", full({1}, 0.5)}, {"body.weight", full({1, 1}, 0.75)}, {"body2.weight", -ones({1, 1})}}));
  Tree damaged = fresh;
  damaged.erase("2.rate");
  EXPECT_THAT([&] { groups.restore(damaged); }, ThrowsWith<ValueError>("rate"));
  EXPECT_THAT(adam.state().at("steps"), HasElements(1));
  groups.restore(fresh);
  EXPECT_THAT(adam.state().at("steps"), HasElements(0));
  groups.add("haed", nn::SGD(1));
  EXPECT_THAT([&] { groups.step(parameters, parameters); }, ThrowsWith<ValueError>("group 3"));
}

TEST_F(TrainingLoops, ScaleTheLossUpUntilAGradientOverflows) {
  nn::LossScale scale(8, 2), resumed;
  EXPECT_THAT(scale.unscale({{"w", full({1}, 4)}}).value_or(Tree()).at("w"), HasElements(0.5));
  resumed = nn::LossScale(1, 2);
  resumed.restore(scale.state());
  EXPECT_TRUE(resumed.unscale({{"w", ones({1})}}));
  EXPECT_EQ(resumed.value(), 16);
  EXPECT_FALSE(resumed.unscale({{"v", ones({1})}, {"w", full({1}, HUGE_VAL)}}));
  EXPECT_EQ(resumed.value(), 8);
}

TEST(TrainingMemory, StaysFlat) {
  const DeviceScope scope(cpu());
  const nn::Layer model =
      nn::chain({nn::conv(1, 4, {3, 3}), nn::batch_norm(4), nn::max_pool({2}), nn::flatten(), nn::dense(36, 3)});
  nn::Setup net = set_up(model);
  nn::Loader loader({{"x", noise({16, 1, 8, 8})}, {"y", counting({16}, i32) % 3}},
                    {.batch_size = 8, .shuffle = true, .fetch_ahead = false});
  nn::Adam adam(0.01);
  std::vector<std::int64_t> held;
  for (int step = 0; step < 60; ++step) {
    const Tree batch = loader.next();
    const auto loss = [&](const Tree& p) {
      const nn::Output out = nn::apply(model, batch.at("x"), p, net.state);
      return std::pair(nn::cross_entropy(out.y, batch.at("y")), out.state);
    };
    const auto [result, gradients] = value_and_grad(loss, net.parameters);
    net = {adam.step(net.parameters, gradients), result.second};
    held.push_back(stats().live_bytes);
  }
  EXPECT_EQ(held[59], held[9]);
}

}  // namespace
}  // namespace weft::test
