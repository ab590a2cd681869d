#include "nn/support.hpp"

namespace weft::test {
namespace {

/// h' = decay * h + x, whose answers can be written down.
nn::Cell leaky_sum(std::int64_t features) {
  const auto step = [](const nn::Context& context, const Array& x, const Arrays& carry) {
    return Arrays{context.parameter("decay") * carry[0] + x};
  };
  return nn::Cell({.description = "leaky_sum",
                   .features = features,
                   .carry = {{"total", {features}}},
                   .parameters = {{"decay", {features}, nn::init::constant(0.5)}},
                   .step = step});
}

template <class Input>
Array run(const nn::Layer& model, const Input& x) {
  const nn::Setup net = set_up(model);
  return nn::apply(model, x, net.parameters, net.state).y;
}

WEFT_SUITE(MovedModels);

TEST_P(MovedModels, RunWhereTheirInputIsWithNo64BitTypeAndNoTransfer) {
  const nn::Layer model = nn::recurrence(nn::gru_cell(3, 5, {.init_state = nn::init::normal()}));
  const Device there = restricted("no-i64,no-f64,strict"), here = device("reference");
  const nn::Setup net = set_up(model).to(here), moved = net.to(there);
  const Array x = noise({2, 4, 3}).to(there);
  there.synchronize();
  const std::int64_t fetched = stats().bytes_to_host;
  const Array y = nn::apply(model, x, moved.parameters, moved.state).y.eval();
  EXPECT_EQ(stats().bytes_to_host, fetched);
  EXPECT_EQ(y.device(), there);
  EXPECT_THAT(y, IsNear(nn::apply(model, x.to(here), net.parameters, net.state).y));
}

WEFT_QUICK_SUITE(Recurrences);

TEST_P(Recurrences, RunAUsersCellInEitherDirectionAndOrder) {
  const Array x = array_of({8, 4, 2, 0, 0, 16}, {2, 3, 1});
  EXPECT_THAT(run(nn::recurrence(leaky_sum(1)), x), HasElements(6, 16));
  EXPECT_THAT(run(nn::recurrence(leaky_sum(1), {.return_sequence = true}), x), HasElements(8, 8, 6, 0, 0, 16));
  EXPECT_THAT(run(nn::recurrence(leaky_sum(1), {.reverse = true}), x), HasElements(10.5, 4));
  EXPECT_THAT(run(nn::recurrence(leaky_sum(1), {.time_major = true}), x), HasElements(4, 2, 17));
  EXPECT_THAT(run(nn::bidirectional(leaky_sum(1)), x(slice(0, 1))), HasElements(8, 10.5, 8, 5, 6, 2));
  const auto difference = [](const Array& forward, const Array& backward) { return forward - backward; };
  EXPECT_THAT(run(nn::bidirectional(leaky_sum(1), {.return_sequence = false, .merge = difference}), x),
              HasElements(-4.5, 12));
}

TEST_P(Recurrences, TakeAVectorOfStepsOrAnyView) {
  const Array x = strided({3, 4, 2}, 1, f32).permute({1, 0, 2});
  for (const bool time_major : {false, true}) {
    const nn::Layer model = nn::recurrence(nn::rnn_cell(2, 5), {.time_major = time_major});
    const Array expected = run(model, x.copy());
    EXPECT_THAT(run(model, x), IsNear(expected));
    EXPECT_THAT(run(model, unstack(x, time_major ? 0 : 1)), IsNear(expected));
  }
}

TEST_P(Recurrences, TakeABatchOfNoRows) {
  const nn::Layer model = nn::bidirectional(nn::lstm_cell(3, 5));
  const nn::Setup net = set_up(model);
  EXPECT_EQ(run(model, zeros({0, 4, 3})).eval().shape(), (Shape{0, 4, 10}));
  const auto loss = [&](const Tree& p) { return sum(nn::apply(model, zeros({0, 4, 3}), p, {}).y); };
  EXPECT_THAT(value_and_grad(loss, net.parameters).second.at("forward.weight_hh"), IsNear(zeros({20, 5}), 0));
}

TEST_P(Recurrences, KeepPaddingFromOutputsAndGradients) {
  const nn::Layer model = nn::chain({nn::dense(2, 3), nn::layer_norm(3),
                                     nn::bidirectional(nn::lstm_cell(3, 2, {.train_state = true})), nn::dense(4, 1)});
  const std::vector<int> lengths{2, 0, 4};
  const Array x = noise({3, 4, 2});
  x(0, slice(2, none)) = NAN;
  x(1) = INFINITY;
  Tree inputs = set_up(model).parameters;
  inputs["x"] = x;
  const auto together = [&](const Tree& p) {
    return nn::apply(model, nn::Sequences(p.at("x"), asarray(lengths)), p, {}).y;
  };
  const auto one_by_one = [&](const Tree& p) {
    const Array y = zeros({3, 4, 1});
    for (const int row : {0, 2})
      y(row, slice(0, lengths[row])) = nn::apply(model, p.at("x")(row, newaxis, slice(0, lengths[row])), p, {}).y;
    return y;
  };
  const auto gradients = [&](const auto& f) {
    return value_and_grad([&](const Tree& p) { return sum(exp(f(p))); }, inputs).second;
  };
  EXPECT_THAT(together(inputs), IsNear(one_by_one(inputs)));
  EXPECT_TRUE(are_near(gradients(together), gradients(one_by_one)));
}

TEST_P(Recurrences, EndEachRowAtItsOwnLastStep) {
  const nn::Sequences batch(array_of({8, 4, NAN, NAN, NAN, NAN}, {2, 3, 1}), asarray(std::vector{2, 0}, cpu()));
  EXPECT_THAT(run(nn::recurrence(leaky_sum(1)), batch), HasElements(8, 0));
  EXPECT_THAT(run(nn::recurrence(leaky_sum(1), {.reverse = true}), batch), HasElements(10, 0));
}

TEST_P(Recurrences, LeaveALastStepWholeWhateverItsShape) {
  const auto step = [](const nn::Context&, const Array& x, const Arrays& carry) {
    return Arrays{carry[0] + x(all(), all(), newaxis)};
  };
  const nn::Cell cell({.description = "matrix", .features = 2, .carry = {{"memory", {2, 1}}}, .step = step});
  const nn::Sequences batch(array_of({1, 2, NAN, NAN}, {1, 2, 2}), array_of({1}, i32));
  EXPECT_THAT(run(nn::recurrence(cell), batch), HasElements(1, 2));
}

TEST_P(Recurrences, GoOnFromChunkToChunkUntilReset) {
  const nn::Layer model = nn::chain({nn::stateful(nn::lstm_cell(3, 5)), nn::dense(5, 2)});
  const Tree parameters = set_up(model).parameters;
  const Array x = noise({2, 6, 3}), whole = nn::apply(model, x, parameters, {}).y;
  nn::Output out = nn::apply(model, x(all(), slice(0, 2)), parameters, {});
  EXPECT_THAT(out.state.names(), testing::ElementsAre("0.cell", "0.hidden"));
  out = nn::apply(model, x(all(), 2), parameters, out.state);
  EXPECT_THAT(out.y, IsNear(whole(all(), 2)));
  out = nn::apply(model, x(all(), slice(3, none)), parameters, out.state);
  EXPECT_THAT(out.y, IsNear(whole(all(), slice(3, none))));
  EXPECT_THAT([&] { nn::apply(model, x(slice(0, 1)), parameters, out.state); },
              ThrowsWith<ShapeError>("\"0.hidden\"", "[2, 5]", "[1, 5]", "nn::reset"));
  EXPECT_THAT(nn::apply(model, x, parameters, nn::reset(model, out.state)).y, IsNear(whole));
}

TEST_P(Recurrences, KeepTheirStateApartFromTheirOutputAndPastARowsEnd) {
  const nn::Layer model = nn::stateful(leaky_sum(1));
  const Tree parameters = set_up(model).parameters;
  const nn::Output first = nn::apply(model, array_of({8, 16}, {2, 1}), parameters, {});
  first.y.assign(0);
  const nn::Sequences batch(array_of({1, NAN, NAN, NAN}, {2, 2, 1}), array_of({1, 0}, u8));
  const nn::Output second = nn::apply(model, batch, parameters, first.state);
  EXPECT_THAT(second.y, HasElements(5, 0, 0, 0));
  EXPECT_THAT(second.state.at("total"), HasElements(5, 16));
}

TEST_P(Recurrences, HaveTheDerivativesOfDifferences) {
  const nn::CellOptions trained{.train_state = true, .init_state = nn::init::normal()};
  const nn::Layer model = nn::stacked({nn::rnn_cell(2, 3, tanh, trained), nn::lstm_cell(3, 2, trained),
                                       nn::gru_cell(2, 3, {.bias = false}), leaky_sum(3)});
  const Tree parameters = set_up(model, f64).parameters;
  Arrays inputs{strided({2, 3, 2}, 1)};
  for (const auto& [name, array] : parameters) inputs.push_back(strided(array.shape(), std::ssize(inputs) + 1));
  const auto f = [&](const Arrays& in) {
    Tree tree = parameters;
    auto next = in.begin();
    for (auto& [name, array] : tree) array = *++next;
    return Arrays{nn::apply(model, in[0], tree, {}).y};
  };
  EXPECT_TRUE(parameters.contains("1.initial_cell"));
  EXPECT_TRUE(matches_differences(f, inputs));
}

TEST_P(Recurrences, CostTwoLaunchesAStepAtMostWithPaddingAndInAUsersCell) {
  for (const nn::Cell& cell : {nn::lstm_cell(3, 5), nn::gru_cell(3, 5), leaky_sum(3)}) {
    const auto launches = [&](int steps) {
      const nn::Sequences batch(noise({2, steps, 3}), array_of({2, 1}, i32));
      const std::int64_t before = stats().launches;
      run(nn::recurrence(cell), batch).eval();
      return stats().launches - before;
    };
    EXPECT_LE(launches(14) - launches(4), 2 * 10) << cell;
  }
}

// A small loop over a built-in cell is replayed, and one with a user's activation is not.
TEST_P(Recurrences, FollowTheirParametersAndAUsersActivationFromCallToCall) {
  double scale = 1;
  const nn::Layer built_in = nn::recurrence(nn::rnn_cell(3, 4));
  const nn::Layer scaled = nn::recurrence(nn::rnn_cell(3, 4, [&](const Array& x) { return scale * tanh(x); }));
  const nn::Setup net = set_up(built_in);
  const Array x = noise({2, 5, 3});
  const auto through = [&](const nn::Layer& model) { return nn::apply(model, x, net.parameters, net.state).y; };
  for (int round = 0; round < 3; ++round) {
    net.parameters.at("weight_hh").assign(noise({4, 4}) * round);
    EXPECT_THAT(through(built_in), IsNear(through(scaled)));
  }
  scale = 0;
  EXPECT_EQ(count_nonzero(through(scaled)).item<int>(), 0);
}

TEST_P(Recurrences, WorkIn16Bits) {
  const nn::Layer model = nn::recurrence(nn::lstm_cell(3, 5));
  const Array x = noise({2, 4, 3}, bf16);
  Tree narrow = set_up(model, bf16).parameters, wide;
  for (const auto& [name, array] : narrow) wide[name] = array.astype(f32);
  const Array y = nn::apply(model, x, narrow, {}).y;
  EXPECT_EQ(y.dtype(), bf16);
  EXPECT_THAT(y, IsNear(nn::apply(model, x.astype(f32), wide, {}).y, 0.02));
}

TEST_P(Recurrences, DropOutBetweenStackedLayersInTrainingAlone) {
  const nn::Layer model = nn::stacked({leaky_sum(1), leaky_sum(1)}, {.dropout = 1});
  const nn::Setup net = set_up(model);
  const Array x = array_of({8, 4}, {1, 2, 1});
  EXPECT_THAT(nn::apply(model, x, net.parameters, net.state).y, HasElements(0));
  EXPECT_THAT(nn::apply(model, x, net.parameters, net.state, nn::Mode::test).y, HasElements(12));
}

TEST_P(Recurrences, RefuseBadInput) {
  const nn::Layer model = nn::recurrence(nn::gru_cell(3, 5));
  const auto running = [&](const auto& x) { return [&model, x] { run(model, x); }; };
  EXPECT_THAT(running(zeros({2, 4, 7})), ThrowsWith<ShapeError>("gru_cell(3, 5)", "3 features", "[2, 4, 7]"));
  EXPECT_THAT(running(zeros({2, 3})), ThrowsWith<ShapeError>("[batch, time, features]", "[2, 3]"));
  EXPECT_THAT(running(zeros({2, 0, 3})), ThrowsWith<ShapeError>("no time steps"));
  EXPECT_THAT(running(Arrays()), ThrowsWith<ShapeError>("no time steps"));
  EXPECT_THAT(running(Arrays{zeros({2, 3}), zeros({1, 3})}), ThrowsWith<ShapeError>("step 1", "[1, 3]", "[2, 3]"));
  EXPECT_THAT(running(zeros({2, 4, 3}, f64)), ThrowsWith<TypeError>("weight_ih", "f32", "f64"));
  EXPECT_THAT(running(nn::Sequences(zeros({2, 4, 3}), zeros({4}, i32))), ThrowsWith<ShapeError>("4 lengths", "2 rows"));
  const auto padding = [](const Array& lengths) { return [=] { (void)nn::Sequences(zeros({2, 4, 3}), lengths); }; };
  EXPECT_THAT(padding(array_of({4, 5}, i32)), ThrowsWith<ValueError>("row 1 is 5", "4 steps"));
  EXPECT_THAT(padding(array_of({-1, 2}, i32)), ThrowsWith<ValueError>("row 0 is -1"));
  EXPECT_THAT(padding(array_of({1, 2})), ThrowsWith<TypeError>("lengths", "f32"));
  EXPECT_THAT(padding(array_of({1, 2, 3}, i32)), ThrowsWith<ShapeError>("[3]", "[2, 4, 3]"));
  const Tree parameters = set_up(model).parameters, state{{"initial_hidden", zeros({4})}};
  EXPECT_THAT([&] { nn::apply(model, zeros({2, 4, 3}), parameters, state); },
              ThrowsWith<ShapeError>("initial_hidden", "[4]", "[2, 5]"));
}

TEST(Cells, RefuseBadDefinitions) {
  const DeviceScope scope(device("reference"));
  EXPECT_THAT([] { nn::lstm_cell(3, 0); }, ThrowsWith<ValueError>("lstm_cell", "hidden size"));
  EXPECT_THAT([] { nn::gru_cell(3, 4, {.projection = 2}); }, ThrowsWith<ValueError>("only an LSTM"));
  EXPECT_THAT([] { nn::recurrence(nn::Cell()); }, ThrowsWith<ValueError>("holds nothing"));
  EXPECT_THAT([] { nn::stacked({}); }, ThrowsWith<ValueError>("no cells"));
  EXPECT_THAT([] { nn::stacked({leaky_sum(2), leaky_sum(2)}, {.bidirectional = true}); },
              ThrowsWith<ShapeError>("layer 0", "[4]", "takes 2"));
  const auto stepping = [](const Arrays& result) {
    nn::CellDefinition cell = leaky_sum(1).definition();
    cell.step = [=](const nn::Context&, const Array&, const Arrays&) { return result; };
    return [=] { run(nn::recurrence(nn::Cell(cell)), nn::Sequences(zeros({2, 3, 1}), ones({2}, i32))); };
  };
  EXPECT_THAT(stepping({}), ThrowsWith<ValueError>("leaky_sum", "0 arrays"));
  EXPECT_THAT(stepping({zeros({1})}), ThrowsWith<ShapeError>("leaky_sum", "total", "[1]", "[2, 1]"));
  EXPECT_THAT(stepping({zeros({2, 1}, f16)}), ThrowsWith<TypeError>("leaky_sum", "total", "f16"));
}

}  // namespace
}  // namespace weft::test
