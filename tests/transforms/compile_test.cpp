#include <thread>
#include <weft/nn.hpp>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

Array call(const std::function<Array(const Array&)>& f, const Array& x) {
  return compile([&](const Arrays& in) { return Arrays{f(in[0])}; })({x})[0];
}

WEFT_SUITE(Compile);

TEST_P(Compile, RunsOnceForEachShapeAndTypeWhateverTheView) {
  int runs = 0;
  const ArrayFunction f = compile([&](const Arrays& in) {
    ++runs;
    return Arrays{in[0] + 1};
  });
  const Array x = counting({3, 2});
  EXPECT_THAT(f({x(0)})[0], HasElements(1, 2));
  EXPECT_THAT(f({x(2)})[0], HasElements(5, 6));
  EXPECT_THAT(f({x(slice(1, none), 1)})[0], HasElements(4, 6));
  EXPECT_THAT(f({broadcast_to(x(1, 0), {2})})[0], HasElements(3, 3));
  EXPECT_EQ(runs, 1);
  EXPECT_EQ(f({counting({2}, i32)})[0].dtype(), i32);
  EXPECT_EQ(f({counting({0, 2})})[0].shape(), (Shape{0, 2}));
  EXPECT_EQ(runs, 3);
}

TEST_P(Compile, GivesNewArraysEvenForInputsAndRepeats) {
  const Array captured = counting({2}), x = counting({2});
  const ArrayFunction f = compile([&](const Arrays& in) {
    const Array twice = in[0] * 2;
    return Arrays{in[0], captured, twice, twice, in[0] * 2, array_of({7, 8})};
  });
  for (int round = 0; round < 2; ++round) {
    const Arrays results = f({x});
    EXPECT_THAT(concat(results), HasElements(0, 1, 0, 1, 0, 2, 0, 2, 0, 2, 7, 8));
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (std::size_t other = 0; other < i; ++other) EXPECT_FALSE(shares_memory(results[i], results[other]));
      results[i].assign(-1);
    }
  }
}

TEST_P(Compile, RepeatsWritesInTheirOrder) {
  Array a = array_of({1, 2}), b = array_of({10, 20});
  const ArrayFunction f = compile([&](const Arrays&) {
    const Array old = a.copy();
    a.assign(flip(b, 0));
    b.assign(old + a);
    const Array before = sum(a);
    a(0) += 100;
    return Arrays{before, sum(a)};
  });
  const Array pending = a * 2;
  EXPECT_THAT(stack(f({})), HasElements(30, 130));
  EXPECT_THAT(concat({a, b, pending}), HasElements(120, 10, 21, 12, 2, 4));
  f({});
  EXPECT_THAT(concat({a, b}), HasElements(112, 21, 132, 31));

  const ArrayFunction swap = compile([](const Arrays& in) {
    const Array first = in[0].copy();
    in[0].assign(in[1]);
    in[1].assign(flip(first, 0));
    return Arrays();
  });
  swap({a, b});
  EXPECT_THAT(concat({a, b}), HasElements(132, 31, 21, 112));
}

TEST_P(Compile, WritesThroughViewsAndOverlapsAsAPlainRunDoes) {
  Array captured;
  const ArrayFunction plain = [&](const Arrays& in) {
    const Array before = sum(in[1]) + sum(captured);
    in[0].reshape({-1}).assign(in[0].reshape({-1}) + 1);  // which is a copy for some strides
    in[0](0) *= 2;
    return Arrays{before, sum(in[1]) + sum(captured)};
  };
  const ArrayFunction compiled = compile(plain);
  captured = zeros({3, 2}).eval();
  const std::function<Arrays(const Array&)> ways[] = {
      [](const Array& x) { return Arrays{x(slice(0, 2)), x(slice(1, 3))}; },
      [](const Array& x) { return Arrays{x(slice(1, 3)), ones({2, 2})}; },
      [](const Array& x) { return Arrays{x(slice(0, 2)).T(), x(slice(0, 2))}; },
      [](const Array& x) { return Arrays{flip(x(slice(1, 3)), 0), ones({2, 2})}; }};
  for (const auto& inputs : ways) {
    captured.assign(counting({3, 2}));
    const Array expected = stack(plain(inputs(captured))), left = captured.copy();
    captured.assign(counting({3, 2}));
    EXPECT_THAT(stack(compiled(inputs(captured))), IsIdenticalTo(expected));
    EXPECT_THAT(captured, IsIdenticalTo(left));
  }
  EXPECT_THAT([&] { compiled({ones({2, 2}).read_only(), ones({2, 2})}); }, ThrowsWith<ValueError>("read-only"));
}

TEST_P(Compile, StartsWhatTheFunctionMakesAfreshAtEachCall) {
  const ArrayFunction f = compile([](const Arrays& in) {
    Array total = array_of({1, 2});
    const int count = total(1).item<int>();
    total += in[0] * count;
    return Arrays{total + Rng(3).uniform({2})};
  });
  const Array expected = array_of({1, 4}) + Rng(3).uniform({2});
  for (int round = 0; round < 2; ++round) EXPECT_THAT(f({counting({2})})[0], IsIdenticalTo(expected));
}

TEST_P(Compile, FollowsACapturedHandleThatLetsGoOfItsArray) {
  Array scale = full({}, 2).eval();
  const ArrayFunction f = compile([&](const Arrays& in) { return Arrays{scale * in[0]}; });
  const Array x = counting({2});
  EXPECT_THAT(f({x})[0], HasElements(0, 2));
  scale = scale + 1;
  EXPECT_THAT(f({x})[0], HasElements(0, 3));
  scale = full({}, 5);
  EXPECT_THAT(f({x})[0], HasElements(0, 5));
}

TEST_P(Compile, RefusesWhatCannotBeReplayedAndWorksOn) {
  const Array x = counting({3}), captured = counting({1});
  Rng outer(1);
  std::optional<Rng> kept_rng;
  Array kept;
  const auto refuses = [&](const std::function<Array(const Array&)>& f, const char* way_out) {
    EXPECT_THAT([&] { call(f, x); }, ThrowsWith<ValueError>(way_out));
  };
  refuses([](const Array& a) { return a / max(a).item<float>(); }, "read it outside");
  refuses([&](const Array& a) { return a * captured.item<float>(); }, "read it outside");
  refuses([](const Array& a) { return a(a > 0); }, "use where");
  refuses([](const Array& a) { return nonzero(a)[0]; }, "use where");
  refuses([](const Array& a) { return repeat(a, a.astype(i32), 0); }, "use where");
  refuses([](const Array& a) { return to_string(a), a; }, "read it outside");
  refuses([&](const Array& a) { return native_buffer(captured), a; }, "write outside");
  refuses([&](const Array& a) { return a + outer.normal({3}); }, "keyed_uniform");
  refuses([&](const Array& a) { return a + kept_rng.emplace(1).normal({3}); }, "keyed_uniform");
  call([&](const Array& a) { return (kept = a * 2) + 1; }, x);
  EXPECT_THAT([&] { kept.to_vector<float>(); }, ThrowsWith<ValueError>("among the results"));
  EXPECT_THAT([&] { return kept + 1; }, ThrowsWith<ValueError>("among the results"));
  EXPECT_THAT([&] { call([&](const Array& a) { return a + kept; }, x); }, ThrowsWith<ValueError>("among the results"));
  EXPECT_THAT([&] { call([](const Array& a) { return a + ones({2}); }, x); }, ThrowsWith<ShapeError>("add"));
  EXPECT_THAT([] { compile(ArrayFunction()); }, ThrowsWith<ValueError>("empty"));
  EXPECT_THAT(outer.uniform({2}), IsIdenticalTo(Rng(1).uniform({2})));
  EXPECT_THAT(call([](const Array& a) { return a + a; }, x), HasElements(0, 2, 4));
}

TEST_P(Compile, ReportsABadIndexAtEachCall) {
  const ArrayFunction f = compile([](const Arrays& in) { return Arrays{take(in[0], in[1], 0)}; });
  const Array x = counting({3});
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(f({x, array_of({2}, i32)})[0], HasElements(2));
    EXPECT_THAT([&] { f({x, array_of({3}, i32)})[0].to_vector<float>(); }, ThrowsWith<IndexError>("index 3"));
  }
}

TEST_P(Compile, RunsKernelsAndOperationsThatDoNotReplay) {
  const ArrayFunction plain = [](const Arrays& in) {
    const int factor = 3;
    const Array y = in[0] + 1;
    Kernel("scale", [&](const Ref& x) { x(global_id()) *= factor; })({{4}}, y);
    const Array spectrum = fft::fft(y);
    y(0) = 0;
    return Arrays{abs(spectrum) + y};
  };
  const ArrayFunction f = compile(plain);
  for (const Array& x : {counting({4}), ones({4}).eval()}) EXPECT_THAT(f({x})[0], IsIdenticalTo(plain({x})[0]));
}

TEST_P(Compile, KeepsMemoryFlatAndCompilesNothingMore) {
  const Array w = counting({8, 8});
  const ArrayFunction f = compile([&](const Arrays& in) { return Arrays{tanh(matmul(in[0], w) + 1)}; });
  Array x = f({counting({4, 8})})[0];
  const Stats before = stats();
  for (int round = 0; round < 50; ++round) x = f({x})[0];
  EXPECT_EQ(stats().live_bytes, before.live_bytes);
  EXPECT_EQ(stats().compiles, before.compiles);
}

WEFT_QUICK_SUITE(Compiled);

TEST_P(Compiled, FunctionsKeepABoundedNumberOfSignatures) {
  int runs = 0;
  const ArrayFunction f = compile([&](const Arrays& in) { return ++runs, in; });
  for (int size = 1; size <= 65; ++size) f({empty({size})});
  f({empty({2})});
  EXPECT_EQ(runs, 65);
  f({empty({1})});
  EXPECT_EQ(runs, 66);
}

TEST_P(Compiled, FunctionsServeManyThreads) {
  std::atomic<int> runs = 0, wrong = 0;
  const Array offset = counting({5});
  const ArrayFunction f = compile([&](const Arrays& in) { return ++runs, Arrays{sum(in[0] * 2 + offset)}; });
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 50; ++round)
        wrong += f({full({5}, thread, f32, offset.device())})[0].item<int>() != 10 * thread + 10;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(runs, 1);
  EXPECT_EQ(wrong, 0);
}

TEST_P(Compiled, FunctionsNestWithEveryTransformation) {
  const ArrayFunction f = compile([](const Arrays& in) { return Arrays{sin(in[0]) * sum(in[1])}; });
  const Arrays inputs{strided({3}, 1), strided({2}, 2)};
  EXPECT_TRUE(matches_differences(f, inputs));
  EXPECT_TRUE(matches_differences_forward(compile(gradient_of(f)), inputs));
  EXPECT_TRUE(matches_a_loop(f, {inputs, {strided({3}, 3), strided({2}, 4)}}, {true, false}));
}

TEST_P(Compiled, GradientsSeeTheElementsFromBeforeAWrite) {
  const Array w = array_of({2, 3});
  const ArrayFunction f = compile([&](const Arrays& in) {
    const auto [y, pullback] = vjp([&](const Array& x) { return x * w; }, in[0]);
    w.assign(w + 1);
    return Arrays{pullback(ones({2}))};
  });
  EXPECT_THAT(f({ones({2})})[0], HasElements(2, 3));
  EXPECT_THAT(f({ones({2})})[0], HasElements(3, 4));
}

TEST_P(Compiled, GraphsLoseDeadAndRepeatedNodesAndPrint) {
  const Array w = counting({3, 2});
  const ArrayFunction f = [&](const Arrays& in) {
    exp(in[0]);
    return Arrays{matmul(in[0].T(), w * 2) + matmul(in[0].T(), w * 2)};
  };
  const Arrays inputs{ones({3, 4})};
  EXPECT_EQ(graph_of(f, inputs),
            "input v0: f32[3, 4]\n"
            "input v1: f32[3, 2]\n"
            "v2: f32[3, 2] = multiply(v1, 2)\n"
            "v3: f32[4, 2] = matmul(v0 as f32[4, 3] by [1, 4], v2)\n"
            "v4: f32[4, 2] = add(v3, v3)\n"
            "result v4\n");
  EXPECT_THAT(graph_of(f, inputs, GraphFormat::graphviz),
              testing::AllOf(testing::StartsWith("digraph {"), testing::HasSubstr("v1 -> n0;"),
                             testing::HasSubstr("n2 -> r0;")));
}

TEST_P(Compiled, ProductsTakeInTheWorkAfterThem) {
  const Array x = counting({2, 70, 40}) / 999, w = counting({40, 50}) / 999, b = counting({50}),
              turned = counting({50, 70});
  eval_together({x, w});
  const ArrayFunction plain = [&](const Arrays& in) {
    const Array sums = matmul(in[0], w) - b;
    return Arrays{nn::relu(sums), sums * 2};
  };
  const ArrayFunction f = compile(plain);
  EXPECT_EQ(launches_of([&] { f({x}); }), 1);
  const Array sums = (matmul(x, w).eval() - b).eval();
  EXPECT_THAT(f({x})[0], IsIdenticalTo(nn::relu(sums)));
  EXPECT_THAT(f({x})[1], IsIdenticalTo(sums * 2));
  EXPECT_THAT(call([&](const Array& a) { return matmul(a, w) + turned.T(); }, x),
              IsIdenticalTo(matmul(x, w).eval() + turned.T()));
}

TEST_P(Compiled, ProductsOfAFewTermsTakeInTheWorkAfterThem) {
  for (const auto& [width, type] : {std::pair(17, f32), {32, f32}, {13, f16}, {11, f64}}) {
    const Array x = (counting({2, 45, 2}) / 99).astype(type).eval(), b = counting({width}, type);
    const Array w = (counting({2, 2, width}) / 99).astype(type).eval();
    const Array sums = (x(ellipsis, slice(0, 1)).astype(f32) * w(all(), slice(0, 1)) +
                        x(ellipsis, slice(1, 2)).astype(f32) * w(all(), slice(1, 2)));
    EXPECT_LT(max(abs(matmul(x, w) - sums)).item<double>(), type == f16 ? 4e-3 : 1e-5) << width;
    EXPECT_THAT(call([&](const Array& a) { return nn::relu(3 * matmul(a, w) - b); }, x),
                IsIdenticalTo(nn::relu(3 * matmul(x, w).eval() - b)))
        << width;
  }
}

TEST_P(Compiled, AResultThatIsWrittenInPartsIsCopiedOnce) {
  const Array x = counting({4}).eval();
  const auto smoothed = [](const Array& a) {
    Array next = a.copy();
    next(slice(1, -1)) = a(slice(0, -2)) + a(slice(2, none));
    return next;
  };
  const ArrayFunction once = compile([&](const Arrays& in) { return Arrays{smoothed(in[0])}; });
  EXPECT_EQ(launches_of([&] { once({x}); }), 2);
  const Arrays steps = compile([&](const Arrays& in) {
    const Array first = smoothed(in[0]), kept = first.copy();
    first(0) = 7;
    const Array doubled = 2 * first, last = first.copy();
    last(3) = 8;
    return Arrays{kept, doubled, last, last};
  })({x});
  steps[3](1) = 9;
  EXPECT_THAT(stack(steps), HasElements({0, 2, 4, 3, 14, 4, 8, 6, 7, 2, 4, 8, 7, 9, 4, 8}));
  EXPECT_THAT(x, HasElements({0, 1, 2, 3}));
}

/// A rule of a user's, whose C++ numbers change from step to step.
class Fading : public nn::Adam {
 public:
  using Adam::Adam;

 private:
  Array update(const Array& parameter, const Array& gradient, Arrays& moments, std::int64_t step) const override {
    return Adam::update(parameter, gradient / static_cast<double>(step), moments, step);
  }
};

template <class Rule>
void expect_plain_steps(Rule compiled) {
  Rule plain = compiled;
  const auto step = [](Rule& rule, const Tree& p) {
    const auto loss = [](const Tree& q) {
      return sum(square(q.at("a") - 3)) + (q.contains("b") ? sum(exp(q.at("b"))).astype(f32) : zeros({}));
    };
    return rule.step(p, value_and_grad(loss, p).second);
  };
  const TreeFunction f = compile([&](const Tree& p) { return step(compiled, p); });
  Tree found{{"a", counting({2, 3})}}, expected = found;
  std::optional<Rule> copy;
  Tree state;
  for (int round = 0; round < 9; ++round) {
    if (round == 2) found["b"] = expected["b"] = counting({2}, f64);
    if (round == 3) copy.emplace(compiled), state = plain.state();
    if (round == 4) compiled.set_rate(0.5), plain.set_rate(0.5);
    if (round == 6) compiled.restore(copy->state()), plain.restore(state);
    if (round == 7) found.erase("b"), expected.erase("b");
    found = round == 5 ? step(compiled, found) : f(found);
    expected = step(plain, expected);
    for (const auto& [name, array] : expected)
      ASSERT_THAT(found.at(name), IsIdenticalTo(array)) << name << " in round " << round;
  }
  ASSERT_EQ(compiled.state().names(), plain.state().names());
  for (const auto& [name, array] : plain.state()) EXPECT_THAT(compiled.state().at(name), IsIdenticalTo(array)) << name;
}

TEST_P(Compiled, OptimizersTakeThePlainSteps) {
  expect_plain_steps(nn::SGD(0.1, {.momentum = 0.9, .nesterov = true}));
  expect_plain_steps(nn::Adam(0.1));
  expect_plain_steps(nn::AdamW(0.1));
  expect_plain_steps(Fading(0.1));
}

TEST_P(Compiled, OptimizersThatAreMadeInsideStartAfresh) {
  const TreeFunction f = compile([](const Tree& p) {
    nn::SGD rule(1, {.momentum = 0.5});
    return rule.step(rule.step(p, p), p);
  });
  for (int round = 0; round < 2; ++round) EXPECT_THAT(f({{"a", array_of({2})}}).at("a"), HasElements(-3));
}

TEST_P(Compiled, OptimizersAreLeftAsTheyWereByABadLabel) {
  auto adam = std::make_unique<nn::Adam>(0.1);
  const Tree p{{"w", counting({2, 3})}};
  const ArrayFunction f = compile([&](const Arrays& in) {
    p.at("w").assign(
        adam->step(p, value_and_grad([&](const Tree& q) { return nn::cross_entropy(q.at("w"), in[0]); }, p).second)
            .at("w"));
    return Arrays();
  });
  EXPECT_THAT([&] { f({array_of({0, 3}, i32)}); }, ThrowsWith<IndexError>("labels"));
  EXPECT_THAT(p.at("w"), IsIdenticalTo(counting({2, 3})));
  f({array_of({0, 2}, i32)});
  EXPECT_THAT(adam->state().at("steps"), HasElements(1));
  EXPECT_THAT([&] { call([&](const Array&) { return adam->state().at("steps"); }, ones({})); },
              ThrowsWith<ValueError>("outside"));
  adam.reset();
  EXPECT_THAT([&] { f({array_of({0, 2}, i32)}); }, ThrowsWith<ValueError>("is gone"));
}

}  // namespace
}  // namespace weft::test
