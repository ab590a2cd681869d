// Every operation on every kind of view and type, at sizes on both sides of the edges of vectors, tiles and chunks.
#include <algorithm>
#include <numeric>

#include "base/shapes.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "support/twin.hpp"

namespace weft::test {
namespace {

enum class Layout { dense, offset, stepped, reversed, transposed, broadcast };
constexpr std::array layouts{Layout::dense,    Layout::offset,     Layout::stepped,
                             Layout::reversed, Layout::transposed, Layout::broadcast};

std::ostream& operator<<(std::ostream& out, Layout layout) {
  return out << std::array{
             "dense", "offset", "stepped", "reversed", "transposed", "broadcast"}[static_cast<int>(layout)];
}

/// A view of the given shape, and the array that it is a view of.
std::pair<Twin, Twin> laid_out(Dice& dice, Layout layout, const Shape& shape, DType type, int largest) {
  Shape full = shape;
  for (std::int64_t& extent : full) extent += layout == Layout::offset ? 2 : 0;
  if (layout == Layout::transposed) std::ranges::reverse(full);
  if (layout == Layout::stepped && !full.empty()) full.back() *= 2;
  if (layout == Layout::broadcast && !full.empty()) full[dice.between(0, std::ssize(full) - 1)] = 1;
  if (shape.empty() && layout != Layout::dense) full = {3};
  const Twin whole = twin::random(dice, full, type, largest);
  if (shape.empty()) return {layout == Layout::dense ? whole : twin::indexed(whole, 1), whole};

  Twin view = whole;
  Axes order;
  for (int axis = 0; axis < whole.ndim(); ++axis) {
    if (layout == Layout::offset) view = twin::sliced(view, axis, slice(1, -1));
    if (layout == Layout::reversed) view = twin::flipped(view, axis);
    order.insert(order.begin(), axis);
  }
  if (layout == Layout::stepped) view = twin::sliced(view, view.ndim() - 1, slice(1, none, 2));
  if (layout == Layout::transposed) view = twin::permuted(view, order);
  if (layout == Layout::broadcast) view = twin::broadcast(view, shape);
  return {view, whole};
}

/// One combination of what can vary.
struct Case {
  Twin operand(const Shape& of, int largest = 3) { return laid_out(dice, layout, of, type, largest).first; }
  Twin other(const Shape& of) { return laid_out(dice, dice.pick(layouts), of, type, 3).first; }
  int axis() {
    if (shape.empty()) throw NotApplicable();
    return dice.between(0, std::ssize(shape) - 1);
  }

  Dice& dice;
  Layout layout;
  DType type;
  Shape shape;
};

/// Sizes are arguments, so one kernel serves many. Each round takes the next layout and type, and runs every shape.
void sweep(int rounds, const std::vector<Shape>& shapes, const std::function<Twin(Case&)>& operation) {
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  static int round = 0;  // runs on from sweep to sweep, so that short ones do not all take the same few
  if (static std::string last; std::exchange(last, name) != name) round = std::accumulate(name.begin(), name.end(), 0);

  int applied = 0;
  const int wanted = (compiles_slowly() ? 1 : rounds) * effort();
  for (int tried = 0; applied < wanted; ++tried, ++round) {
    ASSERT_LT(tried, 100 * wanted) << "the operation never applies";
    // 6 layouts and 15 types, with a slip so that they meet in every pair.
    const Layout layout = layouts[(round + round / 30) % layouts.size()];
    const DType type = all_dtypes[round * 4 % all_dtypes.size()];
    bool any = false;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      if (compiles_slowly() && effort() == 1 && (i + round) % 4 != 0) continue;
      Dice dice(round * 100 + i);
      Case each{dice, layout, type, shapes[i]};
      SCOPED_TRACE(cat(layout, " ", type, shapes[i], " in round ", round));
      try {
        ASSERT_TRUE(agrees(operation(each)));
        any = true;
      } catch (const NotApplicable&) {
        continue;
      }
    }
    applied += any ? 1 : 0;
  }
}

WEFT_SUITE(Layouts);

TEST_P(Layouts, Elementwise) {
  const std::vector<Shape> shapes{{}, {0}, {3, 0}, {1}, {15}, {64}, {1025}, {1, 7}, {33, 65}, {130, 3}, {3, 5, 17}};
  sweep(12, shapes, [](Case& c) {
    const Twin x = twin::binary(c.dice.pick(twin::binary_names()), c.operand(c.shape), c.other(c.shape));
    return twin::unary(c.dice.pick(twin::unary_names()), x);
  });
  sweep(3, shapes, [](Case& c) { return twin::chosen(c.other(c.shape), c.operand(c.shape), c.other(c.shape)); });
  sweep(3, shapes, [](Case& c) { return twin::converted(c.operand(c.shape, 300), c.dice.pick(all_dtypes)); });
}

TEST_P(Layouts, AWriteChangesItsViewAndNothingElse) {
  sweep(10, {{}, {0}, {1}, {17}, {1030}, {2, 0}, {31, 33}, {70, 2}, {2, 3, 19}}, [](Case& c) {
    const auto [view, whole] = laid_out(c.dice, c.layout, c.shape, c.type, 3);
    (c.dice.one_in(2) ? twin::assign : twin::accumulate)(view, c.other(c.shape));
    return whole;
  });
}

TEST_P(Layouts, Reductions) {
  const std::vector<Shape> shapes{{}, {0, 3}, {1}, {63}, {4099}, {3, 257}, {1031, 3}, {65, 67}, {5, 9, 17}};
  for (const std::string_view name : twin::reduction_names()) {
    SCOPED_TRACE(name);
    if (compiles_slowly() && effort() == 1 && name != "sum" && name != "max") continue;
    sweep(name == "sum" ? 8 : 2, shapes, [&](Case& c) {
      Axes axes;
      for (int axis = 0; axis < std::ssize(c.shape); ++axis) {
        if (!c.dice.one_in(3)) axes.push_back(axis);
      }
      const int largest = name == "prod" ? 1 : name == "max" || name == "min" ? 2000 : 3;
      return twin::reduced(name, c.operand(c.shape, largest), axes, c.dice.one_in(2));
    });
  }
}

TEST_P(Layouts, RowsMeetTheirOwnReductions) {
  sweep(6, {{5}, {3, 1}, {70, 3}, {9, 33}, {3, 257}, {2, 1030}, {2, 3, 64}}, [](Case& c) {
    const Twin x = c.operand(c.shape);
    const int last = x.ndim() - 1;
    const Twin lowered = twin::binary("subtract", x, twin::reduced("max", x, last, true));
    return twin::binary("add", lowered, twin::reduced("sum", lowered, last, true));
  });
}

TEST_P(Layouts, ScansSortsAndSearches) {
  const std::vector<Shape> shapes{{0}, {0, 3}, {1}, {16}, {33}, {2051}, {3, 257}, {130, 17}, {3, 5, 9}};
  for (const std::string_view name : twin::line_names()) {
    SCOPED_TRACE(name);
    if (compiles_slowly() && effort() == 1 && (name == "cumulative_prod" || name == "argmin" || name == "sort"))
      continue;
    sweep(3, shapes, [&](Case& c) {
      const int largest = name == "cumulative_prod" ? 1 : name == "cumulative_sum" || c.dice.one_in(2) ? 3 : 2000;
      return twin::along(name, c.operand(c.shape, largest), c.axis());
    });
  }
}

TEST_P(Layouts, TakeAndConcat) {
  const std::vector<Shape> shapes{{7}, {300}, {0, 5}, {33, 18}, {5, 6, 7}};
  sweep(5, shapes, [](Case& c) {
    const Shape of_indices = c.dice.pick(std::array{Shape{}, Shape{0}, Shape{70}, Shape{3, 5}});
    const DType type = c.dice.pick(std::array{i8, u8, i16, i32, u32, i64, u64});
    return twin::taken(c.operand(c.shape, 100), laid_out(c.dice, c.dice.pick(layouts), of_indices, type, 4).first,
                       c.axis());
  });
  sweep(4, shapes, [](Case& c) { return twin::joined(c.operand(c.shape), c.other(c.shape), c.axis()); });
}

TEST_P(Layouts, AnArrayGrowsFromAnyView) {
  sweep(4, {{7}, {300}, {33, 18}, {5, 6, 7}, {1, 70, 1}}, [](Case& c) {
    const int axis = c.axis();
    Twin grown = c.operand(c.shape);
    for (int round = 0; round < 4; ++round) {
      const Twin more = c.other(c.shape);
      if (round == 1) detail::appended(grown.array, more.array, axis, 1000);  // so that the next call must branch
      const Array longer = detail::appended(grown.array, more.array, axis, 1000);
      grown = twin::joined(grown, more, axis);
      grown.array = longer;
    }
    return grown;
  });
}

// Sixteen parts of one form share a launch, if they lie all in one storage or each in its own.
TEST_P(Layouts, ManySmallArraysAreJoinedInBatches) {
  constexpr std::int64_t count = 37;
  const Array whole = counting({count, 3, 5}, i32).eval();
  std::vector<Array> views = unstack(whole), copies, mixed;
  for (const Array& view : views) copies.push_back(view.copy().eval());
  for (std::size_t i = 0; i < views.size(); ++i) mixed.push_back(i % 20 == 3 ? views[i].astype(i16) : copies[i]);
  for (const std::vector<Array>* parts : {&views, &copies, &mixed}) {
    for (const int axis : {0, 1, 2}) {
      const std::vector<double> expected = moveaxis(whole, 0, axis).to_vector<double>();
      EXPECT_THAT(stack(*parts, axis), HasElements(expected)) << axis;
      if (axis == 2) continue;
      EXPECT_THAT(concat(*parts, axis), HasElements(expected)) << axis;
    }
  }
}

/// The shapes are [batch, m, k, n], or [m, k, n].
Twin product_of(Case& c) {
  Shape left(c.shape.begin(), c.shape.end() - 1), right = c.shape;
  right.erase(right.end() - 3);
  if (left.size() == 3 && c.dice.one_in(2)) right[0] = 1;
  if (left.size() == 2 && left[0] == 1) left = {left[1]};
  if (right.size() == 2 && right[1] == 1) right = {right[0]};
  return twin::product(c.operand(left), c.other(right));
}

TEST_P(Layouts, Products) {
  sweep(8, {{0, 3, 2}, {2, 0, 2}, {1, 70, 1}, {1, 33, 19}, {19, 33, 1}, {7, 5, 17}, {3, 4, 9, 5}, {33, 18, 35}},
        product_of);
}

TEST_P(Layouts, LargeEnoughForEveryThreadAndPass) {
  if (GetParam().starts_with("reference") && effort() == 1) GTEST_SKIP() << "too slow to interpret";
  const std::vector<Shape> shapes{{150'001}, {3, 50'021}, {50'021, 3}, {389, 401}};
  sweep(1, shapes, [](Case& c) { return twin::binary("add", c.operand(c.shape), c.other(c.shape)); });
  sweep(1, shapes, [](Case& c) { return twin::reduced("sum", c.operand(c.shape), c.axis(), false); });
  for (const std::string_view name : {"cumulative_sum", "argmax", "sort", "argsort"}) {
    SCOPED_TRACE(name);
    sweep(1, shapes,
          [&](Case& c) { return twin::along(name, c.operand(c.shape, name[0] == 'c' ? 3 : 30'000), c.axis()); });
  }
  sweep(2, {{131, 530, 197}, {2, 5000, 3}, {1100, 9, 70}, {9, 65, 40, 33}}, product_of);
}

}  // namespace
}  // namespace weft::test
