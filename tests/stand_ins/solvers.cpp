// The factorisations of cuSOLVER and rocSOLVER, which both follow LAPACK.
#include <algorithm>

#include "gpu.hpp"

namespace stand_in {
namespace {

bool is_complex(char letter) { return letter == 'c' || letter == 'z'; }
long long real_size(char letter) { return letter == 's' || letter == 'c' ? 4 : 8; }

Argument elements(char letter, const void* address, int rows, int columns = 1) {
  return {address, real_size(letter) * (is_complex(letter) ? 2 : 1) * rows * columns};
}

}  // namespace

Status potrf(Stream& stream, char letter, int n, void* a, int lda, int* info) {
  return lapack(stream, letter + std::string("potrf"), {'L', n, elements(letter, a, lda, n), lda}, info);
}

Status getrf(Stream& stream, char letter, int m, int n, void* a, int lda, int* pivots, int* info) {
  return lapack(stream, letter + std::string("getrf"),
                {m, n, elements(letter, a, lda, n), lda, elements('s', pivots, std::min(m, n))}, info);
}

Status geqrf(Stream& stream, char letter, int m, int n, void* a, int lda, void* tau, int* info) {
  return lapack(
      stream, letter + std::string("geqrf"),
      {m, n, elements(letter, a, lda, n), lda, elements(letter, tau, std::min(m, n)), work_array, work_length}, info);
}

Status orgqr(Stream& stream, char letter, int m, int n, int k, void* a, int lda, const void* tau, int* info) {
  require(m >= n && n >= k, "q has no more columns than rows, and no fewer than reflections");
  return lapack(stream, letter + std::string(is_complex(letter) ? "ungqr" : "orgqr"),
                {m, n, k, elements(letter, a, lda, n), lda, elements(letter, tau, k), work_array, work_length}, info);
}

Status gesvd(Stream& stream, char letter, std::array<char, 2> jobs, int m, int n, Matrix a, void* s, Matrix u,
             Matrix vh, int* info) {
  require(m >= n, "a matrix has no more columns than rows");
  std::vector<Argument> arguments{jobs[0],
                                  jobs[1],
                                  m,
                                  n,
                                  elements(letter, a.address, a.leading, n),
                                  a.leading,
                                  {s, real_size(letter) * n},
                                  elements(letter, u.address, u.leading,
                                           jobs[0] == 'N'   ? 0
                                           : jobs[0] == 'A' ? m
                                                            : n),
                                  u.leading,
                                  elements(letter, vh.address, vh.leading, jobs[1] == 'N' ? 0 : n),
                                  vh.leading,
                                  work_array,
                                  work_length};
  if (is_complex(letter)) arguments.push_back(work_array);
  return lapack(stream, letter + std::string("gesvd"), arguments, info);
}

Status syevd(Stream& stream, char letter, bool vectors, int n, void* a, int lda, void* values, int* info) {
  std::vector<Argument> arguments{vectors ? 'V' : 'N',         'L', n,
                                  elements(letter, a, lda, n), lda, {values, real_size(letter) * n}};
  for (int i = 0; i < (is_complex(letter) ? 3 : 2); ++i) arguments.insert(arguments.end(), {work_array, work_length});
  return lapack(stream, letter + std::string(is_complex(letter) ? "heevd" : "syevd"), arguments, info);
}

}  // namespace stand_in
