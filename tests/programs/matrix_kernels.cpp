// Launches each of Weft's own kernels that can use matrix units, on halves of full size.
#include <weft/nn.hpp>

int main() {
  using namespace weft;
  const auto input = [](const Shape& shape) { return empty(shape, bf16).eval(); };
  const Array a = input({2048, 2048}), stepped = empty({2048, 4096})(all(), slice(none, none, 2));
  matmul_into(stepped, a, a.T());
  nn::convolve(input({32, 64, 56, 56}), input({128, 64, 3, 3})).eval();
  const Array heads = input({8, 1024, 12, 64}).permute({0, 2, 1, 3});
  const auto loss = [](const Array& x) { return sum(nn::attention(x, x, x, {.causal = true}).astype(f32)); };
  value_and_grad(loss, heads).second.eval();
}
