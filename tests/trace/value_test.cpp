#include <cstdint>
#include <weft/weft.hpp>

#include "support/devices.hpp"
#include "support/lanes.hpp"

namespace weft::test {
namespace {

using testing::ElementsAre;
using Ints = std::vector<std::int32_t>;
using Doubles = std::vector<double>;

WEFT_SUITE(Tracing);

TEST_P(Tracing, CopiesAreIndependentAndAssignmentFollowsControl) {
  const auto f = [](const Values& in) {
    Value x = in[0];
    const Value before = x;
    if_(x > 1, [&] { x = x * 10; }, [&] { x = -x; });
    return x + before;
  };
  EXPECT_THAT(lanes<int>(f, Ints{1, 2, 3}), ElementsAre(0, 22, 33));
}

TEST_P(Tracing, ALoopSeesWhatItsLastRoundAssigned) {
  const auto fibonacci = [](const Values& in) {
    Value a = 0, b = 1;
    for_(0, in[0], [&](const Value&) {
      const Value next = a + b;
      a = b;
      b = next;
    });
    return a;
  };
  EXPECT_THAT(lanes<int>(fibonacci, Ints{0, 1, 2, 10, 40}), ElementsAre(0, 1, 1, 55, 102334155));
}

TEST_P(Tracing, SwappingVectorsInALoopExchangesTheirElements) {
  const auto f = [](const Values& in) {
    Values now{in[0], 10}, next{0, 0};
    for_(0, 3, [&](const Value&) {
      next[0] = now[0] + now[1];
      next[1] = now[1] * 2;
      std::swap(now, next);
    });
    return now[0];
  };
  EXPECT_THAT(lanes<int>(f, Ints{1, 2}), ElementsAre(71, 72));
}

TEST_P(Tracing, AWeakVariableTakesTheTypeThatALoopGivesIt) {
  const auto f = [](const Values& in) {
    Value previous = 0, error = 1, rounds = 0;
    while_([&] { return error > 1e-100; },
           [&] {
             previous = error;
             error = error * in[0];
             rounds += 1;
           });
    return previous + rounds;
  };
  EXPECT_THAT(lanes<double>(f, Doubles{0x1p-200, 0}), ElementsAre(2, 2));
}

TEST_P(Tracing, WeakArithmeticIsDoneInTheTypeThatItMeets) {
  const auto f = [](const Values& in) {
    Value total = 0;
    for_(0, 3, [&](const Value&) { total += 0.1; });
    return in[0] + Value(1) / 3.0 + total;
  };
  EXPECT_THAT(lanes<double>(f, Doubles{0}), ElementsAre(1 / 3.0 + (0.1 + 0.1 + 0.1)));
}

TEST_P(Tracing, WeakArithmeticBesideSixteenBitsIsDoneInThirtyTwo) {
  const Kernel scale("scale", [](Ref x, Value a, Value b) { x(0) = x(0) * (a / b); });
  const Array x = full({1}, 3, f16);
  scale({{1}}, x, 1e6, 1e5);
  EXPECT_EQ(x.item<float>(), 30);
}

TEST_P(Tracing, AFloatCannotBeAssignedToAnIntegerVariable) {
  const auto f = [](const Values& in) {
    Value n = in[0];
    n = n * 0.5;
    return n;
  };
  EXPECT_THAT([&] { lanes<int>(f, Ints{1}); }, ThrowsWith<TypeError>("f32", "i32"));
}

TEST_P(Tracing, IntegerDivisionTruncatesAndNeverTraps) {
  const Ints top{-7, 7, 5, INT32_MIN}, bottom{2, -2, 0, -1};
  EXPECT_THAT(lanes<int>([](const Values& in) { return in[0] / in[1]; }, top, bottom),
              ElementsAre(-3, -3, 0, INT32_MIN));
  EXPECT_THAT(lanes<int>([](const Values& in) { return in[0] % in[1]; }, top, bottom), ElementsAre(-1, 1, 0, 0));
}

TEST_P(Tracing, BreakAndContinueActOnTheInnermostLoop) {
  const auto f = [](const Values& in) {
    Value total = 0;
    for_(0, 2, [&](const Value&) {
      for_(0, 100, [&](const Value& i) {
        if_(i % 2 == 0, continue_);
        if_(i > in[0], break_);
        total += i;
      });
      total += 1000;
    });
    return total;
  };
  EXPECT_THAT(lanes<int>(f, Ints{0, 1, 6, 500}), ElementsAre(2000, 2002, 2018, 7000));
}

TEST_P(Tracing, SteppedLoopsRunBothWaysAndStopAtTheTypesLimit) {
  const auto count = [](const Values& in) {
    Value rounds = 0;
    for_(in[0], in[1], in[2], [&](const Value&) { rounds += 1; });
    return rounds;
  };
  EXPECT_THAT(lanes<int>(count, Ints{0, 9, 0, 3, INT32_MAX - 5}, Ints{10, -1, 5, 3, INT32_MAX}, Ints{3, -2, 0, 1, 4}),
              ElementsAre(4, 5, 0, 0, 2));
}

TEST_P(Tracing, AFunctionIsTracedOnceAndMayReturnEarly) {
  int traces = 0;
  const DeviceFunction least_factor("least_factor", [&](const Values& in) -> Values {
    ++traces;
    for_(2, in[0], [&](const Value& d) { if_(in[0] % d == 0, [&] { return_({d}); }); });
    return {in[0]};
  });
  const auto f = [&](const Values& in) { return least_factor({in[0]})[0] * 100 + least_factor({in[0] + 1})[0]; };
  EXPECT_THAT(lanes<int>(f, Ints{7, 8, 34}), ElementsAre(702, 203, 205));
  EXPECT_EQ(traces, 1);
}

TEST_P(Tracing, AValueCannotLeaveItsKernelOrItsBlock) {
  Value leaked;
  lanes<int>([&](const Values& in) { return leaked = in[0]; }, Ints{1});
  EXPECT_THAT([&] { leaked + 1; }, ThrowsWith<ValueError>("outside the kernel"));
  EXPECT_THAT([&] { lanes<int>([&](const Values&) { return leaked + 1; }, Ints{1}); },
              ThrowsWith<ValueError>("outside"));
  const auto escapes = [](const Values& in) {
    Values made;
    if_(in[0] > 0, [&] { made.push_back(in[0] * 2); });
    return made[0];
  };
  EXPECT_THAT([&] { lanes<int>(escapes, Ints{1}); }, ThrowsWith<ValueError>("after the if_"));
}

}  // namespace
}  // namespace weft::test
