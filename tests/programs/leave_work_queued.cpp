// Ends while the default device is still compiling and running, and prints how many kernels no cache had.
#include <iostream>
#include <weft/weft.hpp>

int main() {
  static const weft::Array outlives_main = weft::zeros({1 << 20}).eval();
  for (int i = 0; i < 20; ++i) outlives_main.assign(sin(outlives_main) + 1);
  std::cout << "compiles: " << weft::stats().compiles << '\n';
}
