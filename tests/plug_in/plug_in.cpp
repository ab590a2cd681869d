// A plug-in that links Weft, for a host that does not.
#include <weft/weft.hpp>

namespace {

// It is computed while the loader holds its lock.
const weft::Array one = (weft::zeros({1 << 20}) + 1).eval();

}  // namespace

extern "C" int compute(int factor) {
  return weft::sum(weft::map([=](const weft::Value& x) { return x * factor; }, one)).item<int>();
}
