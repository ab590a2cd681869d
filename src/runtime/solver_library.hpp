// A library of dense factorisations with LAPACK's conventions: LAPACK itself, cuSOLVER or rocSOLVER.
#pragma once

#include <cstdint>
#include <string>
#include <weft/dtype.hpp>

#include "base/function_ref.hpp"

namespace weft::runtime {

/// One call on one matrix. Addresses are the device's. Matrices have dense columns that follow each other.
struct Factoring {
  enum class Kind : std::uint8_t {
    cholesky,  // potrf, of the lower triangle
    lu,        // getrf; `values` gets the pivots' rows as i32, counted from 1
    qr,        // geqrf; `values` gets the reflections' factors
    form_q,    // orgqr, from `vectors` reflections and their `values`
    svd,       // of at least as many rows as columns; `left` gets `vectors` columns of u, and `right` gets vh
    eigh,      // syevd, of the lower triangle; the vectors replace `a`
    eig,       // geev; `right` gets the vectors, and the `values` of a real matrix are all real parts, then the others
    // These leave their reflections in `a`, and the reflections' factors in `left` and `right`. `values` gets the real
    // diagonal, and after it the elements beside that.
    tridiagonal,  // sytrd, of the lower triangle
    bidiagonal,   // gebrd, of at least as many rows as columns
  };

  Kind kind;
  DType type;  // f32, f64, c64 or c128
  int rows, columns;
  int vectors;  // 0 if a spectrum's are not wanted
  void *a, *values, *left, *right;
  /// An i32 that is 0, and stays so unless the factorisation fails.
  void* info;

  /// What LAPACK's names start with.
  char letter() const { return "sdcz"[static_cast<int>(type) - static_cast<int>(f32)]; }
};

class SolverLibrary {
 public:
  /// Gives memory of the device's, for one call.
  using Scratch = FunctionRef<void*(std::int64_t bytes)>;

  virtual ~SolverLibrary() = default;

  virtual std::string name() const = 0;
  virtual bool has(Factoring::Kind kind) const = 0;
  /// Queues the work. The caller holds the device's lock, and has made the device current.
  virtual void run(const Factoring& problem, Scratch scratch) = 0;
};

}  // namespace weft::runtime
