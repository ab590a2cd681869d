// Steps for the tests of `scan`, each of which can also run as a plain loop.
#pragma once

#include <weft/scan.hpp>

#include "transforms/differences.hpp"

namespace weft::test {

struct Recurrence {
  std::string name;
  std::vector<Shape> carry, inputs, constants;  // the inputs' without the steps
  std::function<ScanResult(const Arrays& carry, const Arrays& inputs, const Arrays& constants)> body;

  /// The carry, the inputs and the constants.
  Arrays arguments(std::int64_t steps, DType type = f64) const;

  /// From the arguments to the last carry and the outputs. Unless `scans`, by a plain loop.
  ArrayFunction function(bool scans, bool reverse = false) const;
};

Recurrence elman(std::int64_t rows, std::int64_t in, std::int64_t n);
Recurrence lstm(std::int64_t rows, std::int64_t in, std::int64_t n);
Recurrence attention(std::int64_t rows, std::int64_t places, std::int64_t n);
/// Its second product waits for its first.
Recurrence two_stages(std::int64_t rows, std::int64_t n, std::int64_t inner);
/// A step of random operations, each on random earlier results.
Recurrence random_recurrence(int seed);

/// One for each kind of step that `scan` fuses, and for each that it does not.
std::vector<Recurrence> fusable();
std::vector<Recurrence> unfusable();

/// The results and their gradients.
ArrayFunction with_gradients(const ArrayFunction& f);

/// What `f` gives for the recurrence's arguments on the interpreter.
Arrays on_reference(const ArrayFunction& f, const Recurrence& recurrence, std::int64_t steps, DType type = f64);

testing::AssertionResult are_close(const Arrays& found, const Arrays& expected, double tolerance);

}  // namespace weft::test
