#include "linalg/libraries.hpp"
#include "runtime/device.hpp"

namespace weft::test {
namespace {

TEST(Lapack, TakesLargeSpectraOfEachType) {
  const DeviceScope scope(cpu());
  if (runtime::state_of(cpu()).driver().solvers() == nullptr) GTEST_SKIP() << "there is no LAPACK";
  for (const DType type : {f32, f64, c64, c128}) {
    SCOPED_TRACE(type);
    expect_large_spectra(type);
    const HostMatrices a = HostMatrices::random(2, 35, 35, type);
    const auto [values, vectors] = eig(a.array(type));
    const HostMatrices v = HostMatrices::of(vectors);
    EXPECT_LE(distance(a * v, v * HostMatrices::on_diagonal(values, 35, 35)), 1000 * epsilon_of(type));
    EXPECT_LE(max(abs(vector_norm(vectors, -2) - 1)).item<double>(), 10 * epsilon_of(type));
  }
}

}  // namespace
}  // namespace weft::test
