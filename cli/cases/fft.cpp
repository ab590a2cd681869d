// Fourier transforms. A vendor's library may take the plain ones, but leaves the others to Weft's kernels.
#include <weft/weft.hpp>

#include "cases.hpp"

namespace weft::cli {
namespace {

void add_transforms(Cases& cases) {
  cases.push_back({"fft, a prime length", 2e-5, [] { return fft::fft(sample({3, 101}, c64)); }});
  cases.push_back({"fft, real, f64", 1e-13, [] { return fft::rfftn(sample({6, 10, 14}, f64)); }});
  cases.push_back({"fft, two axes", 2e-5, [] { return fft::fftn(sample({3, 12, 20}, c64), {1, 2}); }});
  cases.push_back({"fft, many rows", 2e-5, [] { return fft::ifft(sample({131, 256}, c64)); }});
  cases.push_back({"fft, many columns, f64", 1e-13, [] { return fft::irfft(sample({31, 555}, c128), none, 0); }});
  cases.push_back({"fft, a long line", 2e-5, [] { return fft::ifft(flip(sample({1 << 15}, c64), 0)); }});
  cases.push_back({"fft, cosines", 2e-5, [] { return fft::dct(sample({2, 6000})); }});
}

const Topics topics{add_transforms};

}  // namespace
}  // namespace weft::cli
