// Seeded random programs of views, operations and overlapping writes, run on a device and on a host model.
#include <numeric>

#include "array/operations.hpp"
#include "base/shapes.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "support/twin.hpp"

namespace weft::test {
namespace {

class Program {
 public:
  explicit Program(int seed) : dice_(seed), usual_type_(all_dtypes[seed % all_dtypes.size()]) {
    // A few extents that recur make operands fit each other often.
    extents_ = {dice_.between(2, 4), dice_.between(2, 9), dice_.pick(std::array{1, 8, 17, 33, 70})};
    if (dice_.one_in(8)) extents_.push_back(0);
  }

  /// Takes so many steps. If an operation is given, it goes on until that has been among them.
  testing::AssertionResult run(int steps, const twin::Operation* wanted = nullptr) {
    try {
      keep("input", input(some_shape()));
      for (int done = 0; done < steps;) done += tried([&] { step(); }) ? 1 : 0;
      for (int tries = 0; wanted != nullptr && !tried([&] { check(applied(*wanted)); }); ++tries) {
        if (tries == 1000) throw std::runtime_error("it never applies");
        usual_type_ = dice_.pick(all_dtypes);
        tried([&] { keep("view", view(input(some_shape()))); });
      }
      for (const Variable& variable : live_) check(variable);
      return testing::AssertionSuccess();
    } catch (const std::exception& error) {
      return testing::AssertionFailure() << log_ << "\n" << error.what();
    }
  }

  enum class Under : std::uint8_t { compile, vmap, jvp };

  /// The same inside a transformation, whose results are checked. Operations that it refuses are left out.
  testing::AssertionResult run(int steps, Under under) {
    is_transformed_ = true;
    const ArrayFunction f = [&](const std::vector<Array>& in) {
      if (under != Under::compile) seed_ = in[0];
      keep("input", input(some_shape()));
      for (int done = 0; done < steps;) done += tried([&] { step(); }) ? 1 : 0;
      std::vector<Array> results;
      results.reserve(live_.size());
      for (Variable& variable : live_) results.push_back(std::exchange(variable.value.array, Array()));
      seed_ = Array();
      return results;
    };
    const auto check_all = [&](const std::vector<Array>& results, std::optional<int> position = none) {
      for (std::size_t i = 0; i < live_.size(); ++i) {
        live_[i].value.array = position ? results[i](*position) : results[i];
        log_ += "\nread " + live_[i].name;
        if (const testing::AssertionResult result = agrees(live_[i].value); !result)
          throw std::runtime_error(result.message());
      }
    };
    try {
      if (under == Under::compile) {
        const ArrayFunction compiled = compile(f);
        for (int round = 0; round < 2; ++round) check_all(compiled({}));
      } else if (under == Under::vmap) {
        const std::vector<Array> results = vmap(f)({ones({2})});
        for (int position = 0; position < 2; ++position) check_all(results, position);
      } else {
        check_all(jvp(f, std::vector{ones({})}, {ones({})}).first);
      }
      return testing::AssertionSuccess();
    } catch (const std::exception& error) {
      return testing::AssertionFailure() << log_ << "\n" << error.what();
    }
  }

 private:
  struct Variable {
    std::string name;
    Twin value;
  };

  bool tried(const std::function<void()>& action) {
    const std::size_t logged = log_.size();
    try {
      action();
      return true;
    } catch (const NotApplicable&) {
      log_.resize(logged);
      return false;
    } catch (const Error& error) {
      const auto says = [&](std::string_view words) {
        return std::string_view(error.what()).find(words) != std::string_view::npos;
      };
      if (!is_transformed_ ||
          !(says("on the host") || says("an Rng") || says("reinterpret:") || says("jvp: a derivative")))
        throw;
      log_.resize(logged);
      return false;
    }
  }

  const Variable& applied(const twin::Operation& operation) {
    const Twin x = operand();
    twin::Choices choices{dice_, [&](const Shape& shape) { return fitting(shape); }};
    log_ += cat(" in ", operation.name);
    keep("result", operation.apply(choices, x));
    return live_.back();
  }

  void step() {
    if (dice_.one_in(3)) {
      applied(dice_.pick(twin::operations()));
      return;
    }
    // It is a step of its own in the kernels of other operations, so it must meet them often.
    if (dice_.one_in(8)) {
      applied(*std::ranges::find(twin::operations(), "roll", &twin::Operation::name));
      return;
    }
    const int kind = dice_.between(0, 19);
    if (kind < 1) return keep("input", input(some_shape()));
    if (kind < 5) return keep("view", view(operand()));
    if (kind < 10) return elementwise();
    if (kind < 11) return against_own_rows();
    if (kind < 14) return structured();
    if (kind < 18) return write();
    const Variable variable = dice_.pick(live_);
    if (kind == 18 && !is_transformed_) return check(variable);
    log_ += "\neval " + variable.name;
    variable.value.array.eval();
  }

  void elementwise() {
    const Twin x = operand();
    const int kind = dice_.between(0, 7);
    const std::string_view name = dice_.pick(kind < 2 ? twin::unary_names() : twin::binary_names());
    if (kind < 2) return keep(name, twin::unary(name, x));
    if (kind == 2) return keep(cat(name, " with a number"), twin::binary(name, x, dice_.between(0, 3)));
    if (kind == 3) return keep("astype", twin::converted(x, dice_.pick(all_dtypes)));
    const Twin y = fitting(x.shape());
    if (kind == 4) return keep("where", twin::chosen(fitting(x.shape()), x, y));
    keep(name, twin::binary(name, x, y));
  }

  /// As a softmax does, which may be one kernel.
  void against_own_rows() {
    const Twin x = operand();
    const int axis = std::max(some_axis(x), dice_.one_in(4) ? 0 : x.ndim() - 1);
    const std::string_view fold = dice_.pick(twin::reduction_names()), name = dice_.pick(twin::binary_names());
    keep(cat(name, " with its ", fold, " over ", axis), twin::binary(name, x, twin::reduced(fold, x, axis, true)));
  }

  void structured() {
    const Twin x = operand();
    const int kind = dice_.between(0, 6);
    if (kind < 2) {
      Axes axes;
      for (int axis = 0; axis < x.ndim(); ++axis) {
        if (dice_.one_in(2)) axes.push_back(axis);
      }
      const std::string_view name = dice_.pick(twin::reduction_names());
      return keep(cat(name, " over ", Shape(axes.begin(), axes.end())), twin::reduced(name, x, axes, dice_.one_in(2)));
    }
    const int axis = some_axis(x);
    if (kind < 4) {
      const std::string_view name = dice_.pick(twin::line_names());
      return keep(cat(name, " along ", axis), twin::along(name, x, axis));
    }
    if (kind == 4) return keep(cat("concat along ", axis), twin::joined(x, fitting(x.shape()), axis));
    if (kind == 5) {
      const Shape shape(dice_.between(0, 2), 3);
      const Twin indices = twin::random(dice_, shape, dice_.pick(std::array{i8, u16, i32, i64}), 2);
      return keep(cat("take along ", axis), twin::taken(x, indices, axis));
    }
    keep("matmul", twin::product(x, dice_.one_in(2) ? operand() : input({x.shape().back(), dice_.pick(extents_)})));
  }

  void write() {
    const Twin whole = operand();
    Twin target = whole, source = whole;
    const int kind = dice_.between(0, 3);
    if (kind == 0) {
      const int axis = some_axis(whole), shift = dice_.between(1, 2);
      target = twin::sliced(whole, axis, slice(shift, none));
      source = twin::sliced(whole, axis, slice(none, -shift));
      if (dice_.one_in(2)) std::swap(target, source);
      log_ += cat(" shifted by ", shift, " along ", axis);
    } else {
      if (kind == 1) target = view(whole);
      source = fitting(target.shape());
    }
    const bool adds = dice_.one_in(3);
    log_ += adds ? " -> +=" : " -> assign";
    if (shares_memory(target.array, source.array) != share_a_byte(target.model, source.model)) {
      throw std::runtime_error("shares_memory is wrong");
    }
    if (dice_.one_in(3)) {
      log_ += " the source plus 1";
      source = twin::binary("add", source, 1);
    }
    (adds ? twin::accumulate : twin::assign)(target, std::move(source));
  }

  Twin view(const Twin& x) {
    Twin made = some_view(x);
    log_ += cat(" as ", made.type(), made.shape(), " by ", made.array.strides());
    return made;
  }

  Twin some_view(const Twin& x) {
    const int kind = dice_.between(0, 8);
    if (kind == 0) return twin::reinterpreted(x, dice_.pick(all_dtypes));
    if (kind == 1) {
      Shape shape = x.shape();
      shape.insert(shape.begin(), 1);
      for (std::int64_t& extent : shape) extent = extent == 1 ? dice_.pick(extents_) : extent;
      if (element_count(shape) > most_elements) throw NotApplicable();
      return twin::broadcast(x, shape);
    }
    if (kind == 2) return twin::reshaped(x, regrouped(x.shape()));
    const int axis = some_axis(x);
    const std::int64_t extent = x.shape()[axis];
    if (kind == 3) return twin::flipped(x, axis);
    if (kind == 4 && x.shape()[0] > 0) return twin::indexed(x, dice_.between(-x.shape()[0], x.shape()[0] - 1));
    if (kind < 7) {
      Axes order(x.ndim(), 0);
      std::iota(order.begin(), order.end(), 0);
      for (int i = 1; i < x.ndim(); ++i) std::swap(order[i], order[dice_.between(0, i)]);
      return twin::permuted(x, order);
    }
    const auto end = [&] { return dice_.one_in(2) ? none : std::optional(dice_.between(-extent - 1, extent + 1)); };
    return twin::sliced(x, axis, {end(), end(), dice_.pick(std::array{1, 1, 2, 3, -1, -2})});
  }

  Shape regrouped(Shape shape) {
    const int at = dice_.between(0, std::ssize(shape));
    if (at + 1 < std::ssize(shape) && dice_.one_in(2)) {
      shape[at + 1] *= shape[at];
      shape.erase(shape.begin() + at);
    } else {
      const int factor = at < std::ssize(shape) && shape[at] % 2 == 0 ? 2 : 1;
      if (factor > 1) shape[at] /= factor;
      shape.insert(shape.begin() + at, factor);
    }
    return shape;
  }

  /// An array that broadcasts to `shape`, if possible one that is there already.
  Twin fitting(Shape shape) {
    for (int tries = 0; tries < 6; ++tries) {
      const std::size_t logged = log_.size();
      Twin y = operand();
      if (y.ndim() > 0 && dice_.one_in(2)) y = view(y);
      if (broadcasts_to(y.shape(), shape)) return y;
      log_.resize(logged);
    }
    for (std::int64_t& extent : shape) extent = dice_.one_in(4) ? 1 : extent;
    return input(shape);
  }

  Twin operand() {
    const Variable variable = dice_.pick(live_);
    log_ += "\n  " + variable.name;
    return variable.value;
  }

  Twin input(const Shape& shape) {
    const DType type = dice_.one_in(4) ? dice_.pick(all_dtypes) : usual_type_;
    log_ += cat("\n  new ", type, shape);
    Twin made = twin::random(dice_, shape, type, dice_.one_in(4) ? 100 : 3);
    // It then depends on the transformation's input, which is 1.
    if (seed_.has_value() && dice_.one_in(2)) made.array = where(seed_ > 0, made.array, seed_.astype(type));
    return made;
  }

  Shape some_shape() {
    Shape shape(dice_.pick(std::array{0, 1, 1, 2, 2, 2, 2, 3, 3, 4}));
    for (std::int64_t& extent : shape) extent = dice_.pick(extents_);
    return element_count(shape) > most_elements ? some_shape() : shape;
  }

  int some_axis(const Twin& x) {
    if (x.ndim() == 0) throw NotApplicable();
    return dice_.between(0, x.ndim() - 1);
  }

  /// Older variables go, so that pending work is sometimes all that holds an array.
  void keep(std::string_view what, const Twin& value) {
    if (value.model.size() > most_elements || value.ndim() > 6) throw NotApplicable();
    if (live_.size() == 6) live_.erase(live_.begin() + dice_.between(0, 3));
    live_.push_back({cat("v", made_++), value});
    log_ += cat(" -> ", what, " -> ", live_.back().name, " ", value.type(), value.shape());
  }

  void check(const Variable& variable) {
    log_ += "\nread " + variable.name;
    const testing::AssertionResult result = agrees(variable.value);
    if (!result) throw std::runtime_error(result.message());
    if (variable.value.array.writable() != variable.value.model.writable && variable.value.model.size() > 0) {
      throw std::runtime_error("writable() is wrong");
    }
  }

  static constexpr std::int64_t most_elements = 3000;

  Dice dice_;
  DType usual_type_;
  std::vector<int> extents_;
  std::vector<Variable> live_;
  int made_ = 0;
  std::string log_;
  bool is_transformed_ = false;
  Array seed_;
};

WEFT_SUITE(RandomPrograms);

TEST_P(RandomPrograms, AgreeWithAHostModel) {
  const int first = first_seed(1);
  const int count = (compiles_slowly() ? 1 : 20) * effort(), steps = count == 1 ? 12 : 25;
  for (int seed = first; seed < first + count; ++seed) {
    ASSERT_TRUE(Program(seed).run(steps)) << "\nwith WEFT_TEST_SEED=" << seed;
  }
}

TEST_P(RandomPrograms, AgreeWithItUnderEachTransformation) {
  if (compiles_slowly() && effort() == 1)
    GTEST_SKIP() << "this device compiles slowly; WEFT_TEST_EFFORT=2 runs the test";
  const int first = first_seed(1), count = (GetParam() == "reference" ? 30 : 3) * effort();
  for (int seed = first; seed < first + count; ++seed) {
    for (const Program::Under under : {Program::Under::compile, Program::Under::vmap, Program::Under::jvp})
      ASSERT_TRUE(Program(seed).run(20, under))
          << "\nwith WEFT_TEST_SEED=" << seed << " under " << static_cast<int>(under);
  }
}

TEST_P(RandomPrograms, ReachEveryOperation) {
  if (GetParam() != "reference" && effort() == 1) GTEST_SKIP() << "WEFT_TEST_EFFORT=2 runs it on more than reference";
  int seed = 0;
  for (int round = 0; round < effort(); ++round) {
    for (const twin::Operation& operation : twin::operations())
      EXPECT_TRUE(Program(++seed).run(3, &operation)) << "\nfor " << operation.name;
  }
}

}  // namespace
}  // namespace weft::test
