// Walks the table of primitives. Each needs a case here, which is tried under every transformation.
#include <map>
#include <weft/detail/networks.hpp>
#include <weft/detail/operation.hpp>
#include <weft/nn.hpp>

#include "base/types.hpp"
#include "graph/capture.hpp"
#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

struct Input {
  Shape shape;
  /// Integers are indices below `bound`.
  DType type = f64;
  int bound = 0;
};

struct Case {
  std::vector<Input> inputs;
  ArrayFunction f;
  bool has_derivative = true;
};

Array dominant(const Array& x) { return x + 4 * eye(x.shape().back(), x.dtype()); }
Array symmetric(const Array& x) { return dominant(x + conj(x).T()); }

Array written(Array x, const std::function<void(Array&)>& write) {
  x = x.copy();
  write(x);
  return x;
}

Arrays by_kernel(const Arrays& in) {
  const Array out = empty_like(in[0]);
  Kernel("twice", [](const Ref& y, const Ref& x) { y(global_id()) = 2 * x(global_id()); })({{3}}, out, in[0]);
  return {out};
}

Arrays recurrence(const Arrays& in) {
  const auto step = [&](const Arrays& carry, const Arrays& x) {
    const Array next = tanh(matmul(carry[0], in[2]) + x[0]);
    return ScanResult{{next}, {2 * next}};
  };
  const ScanResult result = scan(step, {in[0]}, {in[1]});
  return {result.carry[0], result.outputs[0]};
}

Arrays scaled_sine(const Arrays& in) {
  const auto backward = [](const Arrays& x, const Arrays&, const Arrays& g) {
    return Arrays{g[0] * cos(x[0]) * x[1], g[0] * sin(x[0])};
  };
  return custom_vjp([](const Arrays& x) { return Arrays{sin(x[0]) * x[1]}; }, backward)(in);
}

Arrays library_square(const Arrays& in) {
  return detail::apply_operation(
      {"square",
       {{in[0].shape(), in[0].dtype(), in[0].device()}},
       [](const Arrays& x) { return Arrays{x[0] * x[0]}; },
       [](const Arrays& x, const Arrays&, const Arrays& dx) { return Arrays{2 * x[0] * dx[0]}; },
       [](const Arrays& x, const Arrays&, const Arrays& g, const std::vector<bool>&) {
         return Arrays{2 * x[0] * g[0]};
       }},
      in);
}

Arrays pooled(const Arrays& in) { return {nn::pool_max(in[0], {3}, {.stride = {2}, .padding = {1}})}; }

Arrays attended(const Arrays& in) { return {nn::attention(in[0], in[1], in[2], {.causal = true, .mask = in[3]})}; }

/// Only a device with a vendor's library would choose it.
Arrays affine(const Arrays& in, std::int64_t rectifies) {
  const graph::Primitive* primitive = graph::Primitive::first();
  while (primitive->name != "affine") primitive = primitive->next;
  return graph::apply(*primitive, {{rectifies}}, in);
}

#define CASE(result, ...)                                            \
  Case {                                                             \
    {__VA_ARGS__}, [](const Arrays& in) -> Arrays { return result; } \
  }
#define LIST(...) (Arrays{__VA_ARGS__})

std::multimap<std::string_view, Case> cases() {
  const Input square{{3, 3}}, tall{{4, 2}}, complex_square{{2, 2}, c128};
  return {
      {"elementwise", CASE(LIST(where(in[0] > 0, sin(in[0]) * in[1], 2 / (3 + in[1]))), {{2, 3}}, {{3}})},
      {"elementwise", CASE(LIST(conj(in[0]) * in[1], abs(in[0])), {{3}, c128}, {{2, 1}})},
      {"elementwise", CASE(LIST(tanh(in[0]), sqrt(exp(in[0])), cbrt(2 + tan(in[0]))), {{3}})},
      {"roll", CASE(LIST(roll(in[0], {1, -4}, {0, 1}), roll(sin(in[0]), 2)), {{2, 3}})},
      {"operation", CASE(library_square(in), {{2, 3}})},
      {"empty", CASE(LIST(written(empty({2, 3}, f64), [&](Array& y) { y.assign(in[0]); })), {{3}})},
      {"assign",
       CASE(LIST(written(in[0], [&](Array& y) { y(slice(1, none)) *= y(slice(0, -1)) + in[1]; })), {{3, 2}}, {{2}})},
      {"to", CASE(LIST(in[0].to(device("reference,no-i64")).to(in[0].device())), {{2, 3}})},
      {"reduce",
       CASE(LIST(sum(in[0], 0), max(in[0], 1), prod(in[0]), mean(in[0], 1, true), var(in[0]), argmax(in[0], 0)),
            {{3, 4}})},
      {"cumulative_sum", CASE(LIST(cumulative_sum(in[0], 0)), {{3, 2}})},
      {"cumulative_prod", CASE(LIST(cumulative_prod(in[0], 1)), {{2, 3}})},
      {"sort", CASE(LIST(sort(in[0], 0)), {{4, 2}})},
      {"argsort", CASE(LIST(argsort(in[0], 1)), {{2, 4}})},
      {"searchsorted", CASE(LIST(searchsorted(sort(in[0]), in[1])), {{5}}, {{2, 3}})},
      {"checked_indices", CASE(LIST(checked_indices(in[0], 4, "here")), {{5}, i32, 4})},
      {"take", CASE(LIST(take(in[0], in[1], 1)), {{2, 4, 2}}, {{3, 2}, i32, 4})},
      {"scatter_add", CASE(LIST(scatter_add(in[0], in[1], in[2], 1)), {{2, 3, 2}}, {{5}, i32, 3}, {{5, 1}})},
      {"put", CASE(LIST(written(in[0], [&](Array& y) { y(all(), in[1]) = in[2]; })), {{2, 3}}, {{4}, i32, 3}, {{4}})},
      {"concat", CASE(LIST(concat(in, 1)), {{2, 1}}, {{2, 3}})},
      {"matmul", CASE(LIST(matmul(in[0], in[1]), matmul(in[2], in[1]), matmul(in[0], in[2]), matmul(in[2], in[2])),
                      {{2, 2, 3}}, {{3, 4}}, {{3}})},
      {"matmul", CASE(LIST(matmul(in[0], in[1])), {{2, 1}, c128}, {{1, 3}})},
      {"affine", CASE(affine(in, 0), {{3, 2}}, {{4, 2}}, {{4}})},
      {"affine", CASE(affine(in, 1), {{3, 2}}, {{4, 2}}, {{4}})},
      {"joint_norm", CASE(detail::joint_norm(in), {{2, 3}}, {{0}}, {{2}})},
      {"softmax", CASE(LIST(nn::softmax(in[0]), nn::softmax(in[0], 0)), {{2, 3}})},
      {"log_softmax", CASE(LIST(nn::log_softmax(in[0]), nn::log_softmax(in[0].T())), {{2, 3}})},
      {"standardise", CASE(LIST(detail::standardised(in[0], 0.1, true), detail::standardised(in[0], 0, false)), {{2, 3}})},
      {"standardise", CASE(gradient_of([](const Arrays& x) { return LIST(detail::standardised(x[0], 0.1, true)); })(in), {{2, 3}})},
      {"pad", CASE(LIST(pad(in[0], {{1, 0}, {0, 2}}, {.value = 3}), pad(in[0], {{2, 2}}, {PadMode::reflect})), {{2, 3}})},
      {"sliding_windows", CASE(LIST(sliding_windows(in[0], {2, 2}, {.stride = {1, 2}, .dilation = {2, 1}})), {{4, 5}})},
      {"convolve", CASE(LIST(nn::convolve(in[0], in[1], {.stride = {2}, .padding = {1}, .groups = 2})), {{2, 4, 4}}, {{2, 2, 2}})},
      {"convolve", CASE(LIST(nn::convolve_transposed(in[0], in[1], {.stride = {2}})), {{1, 2, 2}, c128}, {{2, 1, 3}, c128})},
      {"convolve", CASE(gradient_of([](const Arrays& x) { return LIST(nn::convolve(x[0], x[1], {.dilation = {2}})); })(in), {{2, 1, 4}}, {{2, 1, 2}})},
      {"max_pool", CASE(pooled(in), {{1, 2, 5}})},
      {"max_unpool", CASE(gradient_of(pooled)(in), {{1, 2, 5}})},
      {"attention", CASE(attended(in), {{2, 2, 2}}, {{1, 3, 2}}, {{3, 1}}, {{3}})},
      {"attention_gradient", CASE(gradient_of([](const Arrays& x) { return attended({x[0], x[0], x[0], x[1]}); })(in), {{2, 2}}, {{2}})},
      {"fft",
       CASE(LIST(fft::fft(in[0], 3, 0), fft::irfft(fft::rfft(in[0]) * in[1]), fft::dct(in[0])), {{2, 4}}, {{3}, c128})},
      {"cholesky", CASE(LIST(cholesky(symmetric(in[0]))), square)},
      {"lu", CASE(LIST(lu(in[0]).l, lu(in[0]).u), tall)},
      {"qr", CASE(LIST(qr(in[0]).q, qr(in[0]).r), tall)},
      {"solve_triangular", CASE(LIST(solve_triangular(dominant(in[0]), in[1], {.right = true})), square, {{3}})},
      {"solve", CASE(LIST(solve(dominant(in[0]), in[1]), solve(dominant(in[0]), in[2])), square, {{3}}, {{2, 3, 2}})},
      {"inv", CASE(LIST(inv(dominant(in[0]))), complex_square)},
      {"det", CASE(LIST(det(in[0])), square)},
      {"slogdet", CASE(LIST(slogdet(in[0]).sign, slogdet(in[0]).logabsdet), complex_square)},
      {"svd", CASE(LIST(abs(svd(in[0], false).u), svd(in[0], false).s), tall)},
      {"svdvals", CASE(LIST(svdvals(in[0])), tall)},
      {"eigh", CASE(LIST(eigh(in[0]).eigenvalues, abs(eigh(in[0]).eigenvectors)), square)},
      {"eigvalsh", CASE(LIST(eigvalsh(in[0])), square)},
      {"eig", CASE(LIST(sum(abs(eig(in[0]).eigenvectors), 1), sum(exp(eig(in[0]).eigenvalues))), complex_square)},
      {"eigvals", CASE(LIST(sum(exp(eigvals(in[0])))), complex_square)},
      {"expm", CASE(LIST(expm(4 * in[0])), complex_square)},
      {"pinv", CASE(LIST(pinv(in[0], 1e-9 * abs(in[1]))), tall, {{}})},
      {"lstsq", CASE(LIST(lstsq(in[0], in[0] * in[0])), tall)},
      {"matrix_rank", CASE(LIST(matrix_rank(in[0], abs(in[1]))), tall, {{}})},
      {"scan", CASE(recurrence(in), {{2, 8}}, {{3, 2, 8}}, {{8, 8}})},
      {"custom_vjp", CASE(scaled_sine(in), {{3}}, {{3}})},
      {"checkpoint",
       CASE(checkpoint([&](const Arrays& x) { return LIST(tanh(x[0] * in[1](0))); })({in[0]}), {{3}}, {{2, 3}})},
      {"kernel", {{{{3}}}, by_kernel, false}},
      {"host_call",
       {{{{3}}},
        [](const Arrays& in) {
          return detail::call_at_each_replay([](const Arrays& x) { return LIST(x[0] + 1); }, in, in,
                                             detail::Turn::in_order);
        },
        false}},
  };
}

#undef LIST
#undef CASE

Arrays inputs_of(const Case& each, int seed) {
  Arrays arrays;
  for (const Input& input : each.inputs) {
    const int own = 10 * seed + static_cast<int>(arrays.size());
    arrays.push_back(is_inexact(input.type) ? strided(input.shape, own, input.type)
                                            : strided(input.shape, own, input.type, 0, input.bound));
  }
  return arrays;
}

bool uses(const Case& each, const graph::Primitive& primitive) {
  graph::Forms forms;
  for (const Array& input : inputs_of(each, 1)) forms.push_back(graph::Form::of(array::view_of(input)));
  const graph::Graph made = graph::capture("test", graph::Purpose::replay, each.f, forms).graph;
  return std::ranges::count(made.nodes, &primitive, &graph::Node::primitive) > 0;
}

/// Tries each case of each primitive.
void for_each_case(const std::function<void(const Case&)>& test) {
  const std::multimap<std::string_view, Case> all = cases();
  for (const graph::Primitive* primitive = graph::Primitive::first(); primitive != nullptr;
       primitive = primitive->next) {
    SCOPED_TRACE(primitive->name);
    const auto [first, last] = all.equal_range(primitive->name);
    EXPECT_NE(first, last) << "it has no case";
    for (auto each = first; each != last; ++each) {
      EXPECT_TRUE(uses(each->second, *primitive));
      EXPECT_NO_THROW(test(each->second));
    }
  }
}

// The rules are array code, which is the same for every device.
class Primitives : public testing::Test {
  DeviceScope scope_{device(effort() > 1 ? "cpu" : "reference")};
};

TEST_F(Primitives, HaveReverseDerivativesThatMatchDifferences) {
  for_each_case([](const Case& each) {
    if (each.has_derivative) {
      EXPECT_TRUE(matches_differences(each.f, inputs_of(each, 1)));
    } else {
      EXPECT_THAT([&] { matches_differences(each.f, inputs_of(each, 1)); }, ThrowsWith<ValueError>("no derivative"));
    }
  });
}

TEST_F(Primitives, HaveForwardDerivativesThatMatchDifferences) {
  for_each_case([](const Case& each) {
    if (each.has_derivative) {
      EXPECT_TRUE(matches_differences_forward(each.f, inputs_of(each, 1)));
    } else {
      EXPECT_THAT([&] { matches_differences_forward(each.f, inputs_of(each, 1)); },
                  ThrowsWith<ValueError>("jvp", "custom_vjp"));
    }
  });
}

TEST_F(Primitives, HaveBatchesThatMatchALoop) {
  for_each_case([](const Case& each) {
    const std::vector<Arrays> examples{inputs_of(each, 1), inputs_of(each, 2), inputs_of(each, 3)};
    for (unsigned chosen = 1; chosen < 1U << each.inputs.size(); ++chosen) {
      std::vector<bool> batched(each.inputs.size());
      for (std::size_t i = 0; i < batched.size(); ++i) batched[i] = (chosen >> i & 1) != 0;
      EXPECT_TRUE(matches_a_loop(each.f, examples, batched)) << "for the inputs in the mask " << chosen;
    }
  });
}

TEST_F(Primitives, HaveDerivativesThatBatchAndBatchesThatHaveDerivatives) {
  for_each_case([](const Case& each) {
    if (!each.has_derivative) return;
    const std::vector<Arrays> examples{inputs_of(each, 1), inputs_of(each, 2)};
    EXPECT_TRUE(matches_a_loop(gradient_of(each.f), examples, std::vector(each.inputs.size(), true)));
    Arrays stacked;
    for (std::size_t i = 0; i < each.inputs.size(); ++i) stacked.push_back(stack({examples[0][i], examples[1][i]}));
    EXPECT_TRUE(matches_differences(vmap(each.f), stacked));
  });
}

TEST_F(Primitives, LoopOverABatchOnlyWhereTheyRunUsersCode) {
  std::vector<std::string_view> looping;
  for (const graph::Primitive* primitive = graph::Primitive::first(); primitive != nullptr;
       primitive = primitive->next) {
    if (primitive->batch == nullptr && primitive->expand == nullptr) looping.push_back(primitive->name);
  }
  EXPECT_THAT(looping, testing::UnorderedElementsAre("kernel", "host_call", "empty"));  // the last has no inputs
}

WEFT_QUICK_SUITE(Replays);

TEST_P(Replays, OfEachPrimitiveGiveTheBitsOfAPlainRun) {
  for_each_case([](const Case& each) {
    const ArrayFunction compiled = compile(each.f);
    for (const int seed : {1, 2}) {
      Arrays inputs = inputs_of(each, seed);
      for (Array& input : inputs) input = input.copy().eval();
      const Arrays found = compiled(inputs), expected = each.f(inputs);
      for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_THAT(found.at(i), IsIdenticalTo(expected[i])) << i;
    }
  });
}

}  // namespace
}  // namespace weft::test
