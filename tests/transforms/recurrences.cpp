#include "transforms/recurrences.hpp"

#include <random>
#include <weft/nn.hpp>

namespace weft::test {
namespace {

using In = const Arrays&;

ScanResult written_out(const ScanStep& step, const Arrays& start, const Arrays& inputs, const ScanOptions& options) {
  Arrays carry = start;
  const std::int64_t steps = inputs[0].shape()[0];
  std::vector<Arrays> columns;
  for (std::int64_t done = 0; done < steps; ++done) {
    const std::int64_t t = options.reverse ? steps - 1 - done : done;
    Arrays slices;
    for (const Array& input : inputs) slices.push_back(input(t));
    const ScanResult next = step(carry, slices);
    carry = next.carry;
    for (const Array& each : carry) each.eval();
    columns.resize(next.outputs.size(), Arrays(static_cast<std::size_t>(steps)));
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i][static_cast<std::size_t>(t)] = next.outputs[i];
  }
  ScanResult end{carry};
  for (const Arrays& column : columns) end.outputs.push_back(stack(column));
  return end;
}

Array logistic(const Array& x) { return 1 / (1 + exp(-x)); }
Array columns(const Array& x, std::int64_t first, std::int64_t count) {
  return x(ellipsis, slice(first, first + count));
}

}  // namespace

Arrays Recurrence::arguments(std::int64_t steps, DType type) const {
  Arrays all;
  const auto add = [&](const Shape& shape, double reach) {
    all.push_back(strided(shape, static_cast<int>(all.size()), type, -reach, reach));
  };
  for (const Shape& shape : carry) add(shape, 1);
  for (Shape shape : inputs) add((shape.insert(shape.begin(), steps), shape), 1);
  for (const Shape& shape : constants) add(shape, shape.size() == 2 ? 1 / std::sqrt(shape[0]) : 1);
  return all;
}

ArrayFunction Recurrence::function(bool scans, bool reverse) const {
  return [*this, scans, reverse](const Arrays& all) {
    const auto given = all.begin() + std::ssize(carry), fixed = given + std::ssize(inputs);
    const ScanStep step = [&](const Arrays& c, const Arrays& x) { return body(c, x, {fixed, all.end()}); };
    ScanResult end = (scans ? scan : written_out)(step, {all.begin(), given}, {given, fixed}, {reverse});
    end.carry.insert(end.carry.end(), end.outputs.begin(), end.outputs.end());
    return end.carry;
  };
}

Recurrence elman(std::int64_t rows, std::int64_t in, std::int64_t n) {
  return {"elman", {{rows, n}}, {{rows, in}}, {{in, n}, {n, n}, {n}}, [](In c, In x, In k) {
            const Array h = tanh(matmul(x[0], k[0]) + k[2] + matmul(c[0], k[1].T()));
            return ScanResult{{h}, {h}};
          }};
}

Recurrence lstm(std::int64_t rows, std::int64_t in, std::int64_t n) {
  return {"lstm", {{rows, n}, {rows, n}}, {{rows, in}}, {{in, 4 * n}, {n, 4 * n}, {4 * n}}, [=](In c, In x, In k) {
            const Array g = matmul(x[0], k[0]) + k[2] + matmul(c[0], k[1]);
            const Array cell =
                logistic(columns(g, n, n)) * c[1] + logistic(columns(g, 0, n)) * tanh(columns(g, 2 * n, n));
            const Array h = logistic(columns(g, 3 * n, n)) * tanh(cell);
            return ScanResult{{h, cell}, {h}};
          }};
}

Recurrence two_stages(std::int64_t rows, std::int64_t n, std::int64_t inner) {
  return {"two stages", {{rows, n}}, {{rows, n}}, {{n, inner}, {inner, n}, {n, n}}, [](In c, In x, In k) {
            const Array keep = logistic(matmul(c[0], k[2]) + x[0]), wide = tanh(matmul(c[0], k[0]));
            return ScanResult{{keep * c[0] + (1 - keep) * matmul(wide, k[1])}, {wide, keep}};
          }};
}

Recurrence attention(std::int64_t rows, std::int64_t places, std::int64_t n) {
  return {"attention", {{rows, n}}, {{rows, n}}, {{rows, places, n}, {n, n}}, [](In c, In x, In k) {
            const Array weights = nn::softmax(matmul(c[0](all(), newaxis), k[0].T()));
            const Array h = tanh(matmul(matmul(weights, k[0])(all(), 0), k[1]) + x[0]);
            return ScanResult{{h}, {h, weights}};
          }};
}

std::vector<Recurrence> fusable() {
  return {
      lstm(3, 2, 5),
      two_stages(5, 3, 19),
      elman(2, 3, 10),
      attention(3, 5, 4),
      {"attention by columns",
       {{2, 3}},
       {{2, 4}},
       {{2, 4, 3}},
       [](In c, In x, In k) {
         const Array weights = nn::softmax(matmul(k[0], c[0](ellipsis, newaxis))(ellipsis, 0) + x[0]);
         return ScanResult{{matmul(k[0].T(), weights(ellipsis, newaxis))(ellipsis, 0)}, {weights}};
       }},
      {"layer norm",
       {{3, 6}},
       {{3, 6}},
       {{6, 6}, {6}},
       [](In c, In x, In k) {
         const Array a = matmul(c[0], k[0]) + x[0] - mean(x[0], 1, true), centred = a - mean(a, 1, true);
         return ScanResult{{centred / sqrt(mean(centred * centred, 1, true) + 0.1) * k[1]}, {sum(a, 1)}};
       }},
      {"joined operands",
       {{2, 4}},
       {{2, 3}},
       {{7, 4}},
       [](In c, In x, In k) { return ScanResult{{sin(matmul(concat({x[0], c[0]}, 1), k[0]))}}; }},
      {"a constant in a join",
       {{2, 3}},
       {{2, 3}},
       {{2, 3}, {6, 3}},
       [](In c, In x, In k) {
         const Array both = concat({k[0], c[0]}, 1);
         return ScanResult{{sin(matmul(both, k[1]) + columns(both, 0, 3) * x[0])}};
       }},
      {"delay line",
       {{2, 5}},
       {{2, 1}},
       {{5, 2}},
       [](In c, In x, In k) {
         const Array line = cos(concat({x[0], columns(c[0], 0, 4)}, 1));
         return ScanResult{{line}, {matmul(line, k[0]), columns(c[0], 1, 3) * columns(c[0], 2, 3)}};
       }},
      {"masked rows",
       {{4, 9}},
       {{4, 9}, {4, 1}},
       {{9, 9}},
       [](In c, In x, In k) {
         return ScanResult{{where(x[1] > 0, tanh(matmul(c[0], k[0]) + x[0] * x[1]), c[0])}, {c[0]}};
       }},
      {"part of a product",
       {{2, 3}},
       {{3, 2}},
       {{3, 8}},
       [](In c, In x, In k) {
         const Array g = matmul(c[0], k[0]);
         return ScanResult{{tanh(columns(g, 1, 3) * columns(g, 2, 3) + x[0].T())}};
       }},
      {"vectors",
       {{6}},
       {{2}},
       {{6, 6}, {6, 2}},
       [](In c, In x, In k) {
         return ScanResult{{tanh(matmul(k[0], c[0]) + matmul(k[1], x[0]))}, {matmul(c[0], k[1])}};
       }},
      {"numbers",
       {{}, {}},
       {{}},
       {{}},
       [](In c, In x, In k) { return ScanResult{{c[1], c[0] * k[0] + x[0]}, {c[0] * c[1], k[0]}}; }},
      {"three axes",
       {{2, 3, 4}},
       {{3, 4}},
       {{4, 4}, {2, 1, 4}},
       [](In c, In x, In k) { return ScanResult{{tanh(matmul(c[0], k[0]) * k[1] + x[0])}, {x[0](0, 0) * c[0]}}; }},
      {"no carry",
       {},
       {{3, 2}},
       {{2, 4}},
       [](In, In x, In k) { return ScanResult{{}, {exp(matmul(sin(x[0]), k[0])), x[0]}}; }},
      {"constants in the step",
       {{2, 8}},
       {{2, 8}},
       {{8, 8}},
       [](In c, In x, In k) {
         const auto bent = [](const Value& a, const Value& b) { return a / (1 + b * b); };
         return ScanResult{{map(bent, matmul(c[0], k[0] * k[0].T()), x[0] + stop_gradient(x[0] * 0))}};
       }},
  };
}

std::vector<Recurrence> unfusable() {
  return {
      {"rows that meet",
       {{3, 3}},
       {{3, 3}},
       {},
       [](In c, In x, In) { return ScanResult{{tanh(matmul(c[0], x[0]) + c[0].T())}, {max(c[0], 0)}}; }},
      {"the gradient of a maximum",
       {{2, 3}},
       {{2, 3}},
       {},
       [](In c, In x, In) { return ScanResult{{sin(c[0]) + max(c[0] * x[0], 1, true)}}; }},
      {"gather",
       {{4}},
       {{4}},
       {},
       [](In c, In x, In) { return ScanResult{{take(c[0], argsort(x[0]), 0) * x[0]}, {sort(c[0])}}; }},
      {"write",
       {{4}},
       {{2}},
       {},
       [](In c, In x, In) {
         const Array next = sin(c[0]);
         next(slice(1, 3)) = x[0] * c[0](0);
         return ScanResult{{next}, {next}};
       }},
      {"inner scan",
       {{2, 3}},
       {{4, 2, 3}},
       {{3, 3}},
       [](In c, In x, In k) {
         const auto inner = [&](const Arrays& h, const Arrays& y) {
           return ScanResult{{tanh(matmul(h[0], k[0]) + y[0])}};
         };
         return scan(inner, c, x);
       }},
      {"empty",
       {{0, 3}},
       {{0, 3}},
       {{3, 3}},
       [](In c, In x, In k) { return ScanResult{{matmul(c[0], k[0]) + x[0]}, {c[0]}}; }},
  };
}

Recurrence random_recurrence(int seed) {
  const std::int64_t rows = 1 + seed % 3, a = 2 + seed % 5, b = 1 + seed % 7, widest = 24;
  const auto body = [=](In c, In x, In k) {
    std::mt19937 random(static_cast<unsigned>(seed));
    const auto below = [&](std::int64_t n) { return static_cast<std::int64_t>(random()) % n; };
    Arrays known{k[1], x[0], c[0], c[1]};
    const auto any = [&] { return known[static_cast<std::size_t>(below(std::ssize(known)))]; };
    const auto of_width = [&](const Array& y, std::int64_t n) {
      const std::int64_t has = y.shape()[1];
      if (has >= n && below(3) != 0) return columns(y, below(has - n + 1), n);
      return matmul(y, columns(k[0](slice(0, has)), below(widest - n + 1), n));
    };
    for (int count = 0; count < 10; ++count) {
      const Array y = any(), z = any();
      const std::int64_t n = y.shape()[1], choice = below(9);
      if (choice == 0 && n + z.shape()[1] <= widest) {
        known.push_back(concat({y, z}, 1));
      } else if (choice <= 1) {
        known.push_back(of_width(y, 1 + below(9)));
      } else if (choice == 2) {
        known.push_back(y - mean(z, 1, true));
      } else if (choice == 6) {
        known.push_back(nn::softmax(y));
      } else if (choice > 6) {  // each row has a matrix of its own
        const Array block = (choice == 7 ? k[2] : k[2].T())(all(), slice(0, n), slice(1, 2 + below(6)));
        known.push_back(matmul(y(all(), newaxis), block)(all(), 0));
      } else {
        const Array other = of_width(z, n);
        known.push_back(choice == 3 ? y + other : choice == 4 ? sin(y) * other : where(y > 0.1, other, y));
      }
    }
    return ScanResult{{tanh(of_width(known.back(), a)), of_width(any(), b)}, {any(), any()}};
  };
  return {"seed " + std::to_string(seed),
          {{rows, a}, {rows, b}},
          {{rows, b}},
          {{widest, widest}, {rows, 3}, {rows, widest, widest}},
          body};
}

testing::AssertionResult are_close(const Arrays& found, const Arrays& expected, double tolerance) {
  if (found.size() != expected.size()) return testing::AssertionFailure() << "there are " << found.size() << " arrays";
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (const double apart = distance(found[i], expected[i]); !(apart <= tolerance))
      return testing::AssertionFailure() << "array " << i << " is off by " << apart;
  }
  return testing::AssertionSuccess();
}

ArrayFunction with_gradients(const ArrayFunction& f) {
  return [f](const Arrays& inputs) {
    auto [outputs, pullback] = vjp(f, inputs);
    for (const Array& gradient : pullback(outputs)) outputs.push_back(gradient);
    return outputs;
  };
}

Arrays on_reference(const ArrayFunction& f, const Recurrence& recurrence, std::int64_t steps, DType type) {
  const DeviceScope scope(device("reference"));
  return f(recurrence.arguments(steps, type));
}

}  // namespace weft::test
