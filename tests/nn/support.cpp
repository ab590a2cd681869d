#include "nn/support.hpp"

#include "support/build.hpp"

namespace weft::test {
namespace {

MATCHER_P2(IsWithin, expected, tolerance, "is near " + to_string(expected)) {
  const double apart = distance(arg, expected);
  *result_listener << "of shape " << arg.shape() << ", at a distance of " << apart;
  return apart <= tolerance;
}

}  // namespace

Tree from_generator(const std::string& name, const std::string& file) {
  return load_tree(source_file("tests/nn/data/" + file + ".safetensors"), device("reference"))
      .under(name)
      .to(default_device());
}

testing::Matcher<const Array&> IsNear(const Array& expected, double tolerance) { return IsWithin(expected, tolerance); }

testing::AssertionResult are_near(const Tree& found, const Tree& expected, double tolerance) {
  if (found.names() != expected.names())
    return testing::AssertionFailure() << "the names are " << testing::PrintToString(found.names());
  for (const auto& [name, array] : found) {
    const double apart = distance(array, expected.at(name));
    if (apart > tolerance) return testing::AssertionFailure() << name << " is at a distance of " << apart;
  }
  return testing::AssertionSuccess();
}

nn::Setup set_up(const nn::Layer& model, DType type) {
  Rng rng(1);
  return nn::setup(rng, model, type, device("reference")).to(default_device());
}

Array noise(const Shape& shape, DType type, int seed) {
  return Rng(seed).normal(shape, type, device("reference")).to(default_device());
}

}  // namespace weft::test
