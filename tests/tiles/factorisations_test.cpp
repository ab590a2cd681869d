// LU, QR and what is made of them. The factors are multiplied again on one device.
#include "tiles/support.hpp"

namespace weft::test {
namespace {

using tiles::distribute;
using tiles::TaskFailed;

class Factorisations : public WithRuntime {};

Array adjoint(const Array& x) { return conj(x).T(); }

TEST_F(Factorisations, LuChoosesThePivotsOfOneDevice) {
  Dice dice(1);
  Rng rng(1);
  for (const std::int64_t n : {0, 1, 7, 11}) {
    const Array a = rng.normal({n, n}, f64).eval(), x = dice.array({n, 3}, c128);
    const TiledArray tiled = dice.tiled(a);
    const auto [order, l, u] = lu(tiled);
    const LUResult expected = lu(a);
    EXPECT_TRUE(matches(order, expected.permutation));
    EXPECT_TRUE(matches(l, expected.l, 1e-12));
    EXPECT_TRUE(matches(u, expected.u, 1e-12));
    EXPECT_TRUE(matches(solve(tiled, dice.tiled(matmul(a, x))), x, 1e-10));
    EXPECT_TRUE(matches(tiled, a));
  }
  EXPECT_TRUE(
      throws<TaskFailed>([] { solve(tiles::ones({5, 5}, f32, {2, 2}), tiles::ones({5})).gather(); }, {"singular"}));
  EXPECT_TRUE(throws<ShapeError>([] { solve(tiles::ones({5, 4}), tiles::ones({5})); }, {"square"}));
}

TEST_F(Factorisations, QrIsOrthonormalForAnyShapeAndRank) {
  Dice dice(2);
  for (int round = 0; round < 8; ++round) {
    const Shape shape = round == 0 ? Shape{3, 0} : dice.shape(2, 1, 9);
    Array a = dice.array(shape, round % 2 == 0 ? f64 : c128);
    if (round % 3 == 1) a = a(all(), slice(0, 1)) * a(0);
    const auto [tiled_q, tiled_r] = qr(dice.tiled(a));
    const Array q = tiled_q.gather(), r = tiled_r.gather();
    EXPECT_TRUE(matches(matmul(q, r), a.to(cpu()), 1e-12)) << shape;
    EXPECT_TRUE(matches(matmul(adjoint(q), q), eye(std::ranges::min(shape), a.dtype()), 1e-13)) << shape;
    EXPECT_TRUE(matches(triu(r), r));
  }
}

TEST_F(Factorisations, LeastSquaresAndSingularValuesMatchAKnownMatrix) {
  Rng rng(3);
  const Array left = qr(rng.normal({13, 6}, f64)).q, right = qr(rng.normal({5, 5}, f64)).q;
  const Array values = asarray<double>({9, 4, 1e-3, 1e-4, 1e-5}), a = matmul(left(all(), slice(0, 5)) * values, right);
  const TiledArray tiled = distribute(a, {5, 2});
  const Array x = arange(5, f64);
  EXPECT_TRUE(matches(lstsq(tiled, distribute(matmul(a, x) + 1e-3 * left(all(), 5), {4})), x, 1e-6));
  const auto [u, s, vh] = svd(tiled.T());
  EXPECT_TRUE(matches(s, values, 1e-14));
  EXPECT_TRUE(matches(matmul(u * s, vh), a.T(), 1e-13));
  const auto few = randomized_svd(rng, tiled, 2, {.oversampling = 1, .iterations = 1});
  EXPECT_TRUE(matches(few.s, values(slice(0, 2)), 1e-12));
  EXPECT_TRUE(matches(matmul(few.u * few.s, few.vh), a, 1e-3));
  a(all(), 3) = a(all(), 0) - 2 * a(all(), 1);
  EXPECT_TRUE(throws<TaskFailed>([&] { lstsq(distribute(a, {5, 2}), tiles::ones({13})).gather(); },
                                 {"rank-deficient", "column 3"}));
  EXPECT_TRUE(throws<ShapeError>([&] { lstsq(tiled.T(), tiles::ones({5})); }, {"as many rows"}));
}

TEST_F(Factorisations, RearrangementsMatchOneDevice) {
  Dice dice(4);
  for (int round = 0; round < 10; ++round) {
    const Array a = dice.array(
        round < 3 ? Shape{dice.between(20, 60)} : dice.shape(dice.between(2, 3), round == 3 ? 0 : 1, 6), i16);
    const auto axis = static_cast<int>(dice.between(0, a.ndim() - 1));
    const TiledArray tiled = dice.tiled(a);
    EXPECT_TRUE(matches(sort(tiled, axis), sort(a, axis)));
    EXPECT_TRUE(matches(cumulative_sum(tiled, axis), cumulative_sum(a, axis)));
    EXPECT_TRUE(matches(tiles::concat({tiled, dice.tiled(a * 0.5), tiled}, axis), concat({a, a * 0.5, a}, axis)));
    if (a.size() == 0) continue;
    EXPECT_TRUE(matches(tiled.reshape({a.shape().back(), -1}, dice.shape(2, 2, 6)), a.reshape({a.shape().back(), -1})));
    EXPECT_TRUE(matches(fftn(tiled), fft::fftn(a), 1e-4));
    EXPECT_TRUE(matches(ifftn(tiled, axis), fft::ifft(a, none, axis), 1e-4));
  }
  EXPECT_TRUE(
      throws<ShapeError>([] { tiles::concat({tiles::ones({2, 3}), tiles::ones({2, 4})}); }, {"differ outside"}));
  EXPECT_TRUE(throws<ShapeError>([] { tiles::ones({2, 3}).reshape({4}); }));
}

}  // namespace
}  // namespace weft::test
