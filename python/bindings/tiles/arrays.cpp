// Tiled arrays and their operations.
#include <nanobind/stl/tuple.h>

#include "module.hpp"

namespace weft::python {
namespace {

using std::int64_t;
using tiles::TiledArray;
using Unary = TiledArray (*)(const TiledArray&);

const WithoutGil free;
const nb::kw_only then;

struct Binary {
  /// `F` takes two tiled arrays, or one and a Scalar.
  template <class F>
  explicit Binary(F /*f*/)
      : of_arrays([](const TiledArray& x, const TiledArray& y) { return F()(x, y); }),
        with_number([](const TiledArray& x, const Number& y) { return F()(x, y.number_beside(x.dtype())); }),
        from_number([](const Number& x, const TiledArray& y) { return F()(x.number_beside(y.dtype()), y); }) {}

  TiledArray (*of_arrays)(const TiledArray&, const TiledArray&);
  TiledArray (*with_number)(const TiledArray&, const Number&);
  TiledArray (*from_number)(const Number&, const TiledArray&);
};
#define WEFT_OVERLOADS(name) Binary([](const auto& x, const auto& y) { return tiles::name(x, y); })

void bind_binary(nb::module_& module, const char* name, const Binary& f) {
  module.def(name, f.of_arrays, free, "As for arrays.");
  module.def(name, f.with_number, free);
  module.def(name, f.from_number, free);
}

void bind_elementwise(nb::module_& module, nb::class_<TiledArray>& type) {
#define WEFT_UNARY(name) module.def(#name, Unary{tiles::name}, free, "As for arrays.");
#define WEFT_BINARY(name) bind_binary(module, #name, WEFT_OVERLOADS(name));
#include <weft/detail/elementwise_functions.inc>
  const Binary floored(
      [](const auto& x, const auto& y) { return tiles::detail::lift("floor_divide", standard_floor_divide, x, y); });
  nb::delattr(module, "floor_divide");
  bind_binary(module, "floor_divide", floored);
  module.def("where", nb::overload_cast<const TiledArray&, const TiledArray&, const TiledArray&>(tiles::where), free,
             "As for arrays.");
  using Tiled = const TiledArray&;
  module.def(
      "where", [](Tiled c, Tiled x, const Number& y) { return tiles::where(c, x, y.number_beside(x.dtype())); }, free);
  module.def(
      "where", [](Tiled c, const Number& x, Tiled y) { return tiles::where(c, x.number_beside(y.dtype()), y); }, free);
  module.def(
      "where",
      [](Tiled c, const Number& x, const Number& y) {
        return tiles::where(c, x.number_beside(i64), y.number_beside(i64));
      },
      free);

  using Operators = std::initializer_list<std::pair<std::string, Binary>>;
  const auto forward = [&](const std::string& name, const Binary& f) {
    type.def(("__" + name + "__").c_str(), f.of_arrays, nb::is_operator(), free);
    type.def(("__" + name + "__").c_str(), f.with_number, nb::is_operator(), free);
  };
  for (const auto& [name, f] : Operators{{"eq", WEFT_OVERLOADS(equal)},
                                         {"ne", WEFT_OVERLOADS(not_equal)},
                                         {"lt", WEFT_OVERLOADS(less)},
                                         {"le", WEFT_OVERLOADS(less_equal)},
                                         {"gt", WEFT_OVERLOADS(greater)},
                                         {"ge", WEFT_OVERLOADS(greater_equal)}})
    forward(name, f);
  refuse_other_comparisons(type);
  for (const auto& [name, f] : Operators{{"add", WEFT_OVERLOADS(add)},
                                         {"sub", WEFT_OVERLOADS(subtract)},
                                         {"mul", WEFT_OVERLOADS(multiply)},
                                         {"truediv", WEFT_OVERLOADS(divide)},
                                         {"floordiv", floored},
                                         {"mod", WEFT_OVERLOADS(remainder)},
                                         {"pow", WEFT_OVERLOADS(pow)},
                                         {"and", WEFT_OVERLOADS(bitwise_and)},
                                         {"or", WEFT_OVERLOADS(bitwise_or)},
                                         {"xor", WEFT_OVERLOADS(bitwise_xor)}}) {
    forward(name, f);
    type.def(("__r" + name + "__").c_str(),
             [apply = f.from_number](const TiledArray& y, const Number& x) { return apply(x, y); }, nb::is_operator(),
             free);
  }
  type.def("__neg__", Unary{tiles::negative}, free).def("__abs__", Unary{tiles::abs}, free);
  type.def("__invert__", Unary{tiles::bitwise_invert}, free).def("__matmul__", tiles::matmul, nb::is_operator(), free);
  type.def("__bool__", [](const TiledArray& /*x*/) { throw TypeError("a tiled array has no truth value: gather it"); });
  type.attr("__hash__") = nb::none();
  type.attr("__array_ufunc__") = nb::none();  // so that NumPy's numbers leave their operators to these
}

TiledArray subscripted(const TiledArray& x, nb::handle key) {
  const nb::tuple parts = nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  std::vector<tiles::detail::Subscript> index;
  index.reserve(parts.size());
  for (const nb::handle part : parts) {
    if (nb::isinstance<nb::slice>(part)) {
      index.emplace_back(slice_of(part));
    } else if (PyIndex_Check(part.ptr()) != 0 && !nb::isinstance<nb::bool_>(part)) {
      index.emplace_back(*index_of(part));
    } else {
      throw IndexError("a tiled array takes integers and slices");
    }
  }
  const NoGil without_gil;
  return x.subscript(index);
}

void bind_type(nb::class_<TiledArray>& type) {
  type.def_prop_ro("shape", &TiledArray::shape, "The extent of each axis.")
      .def_prop_ro("tile_shape", &TiledArray::tile_shape, "The extents of a whole tile.")
      .def_prop_ro("grid_shape", &TiledArray::grid_shape, "The number of tiles along each axis.")
      .def_prop_ro("dtype", &TiledArray::dtype, "The type of the elements.")
      .def_prop_ro("ndim", &TiledArray::ndim, "The number of axes.")
      .def_prop_ro("size", &TiledArray::size, "The number of elements.")
      .def_prop_ro("T", &TiledArray::T, "The last two axes swapped. No element moves.")
      .def("__getitem__", subscripted)
      .def("permute", &TiledArray::permute, "order"_a, free, "The axes in another order. No element moves.")
      .def("retile", &TiledArray::retile, "tile"_a, free, "The same elements in other tiles.")
      .def("reshape", &TiledArray::reshape, "shape"_a, "tile"_a = Shape(), free, "The same elements in another shape.")
      .def("astype", &TiledArray::astype, "dtype"_a, free, "The elements, converted.")
      .def("tile", &TiledArray::tile, "index"_a, free, "The future of the tile at this position in the grid.")
      .def(
          "gather",
          [](const TiledArray& self, const Where& where) {
            Array whole;
            wait_for_tasks([&] { whole = self.gather(where.device().value_or(cpu())); });
            return whole;
          },
          "device"_a = nb::none(), "Waits, and gives the whole array, by default on the CPU, or raises TaskFailed.")
      .def("__repr__", [](const TiledArray& x) {
        return nb::str("TiledArray(shape={}, dtype={}, tile={})").format(x.shape(), x.dtype(), x.tile_shape());
      });
}

void bind_creation(nb::module_& module) {
  const auto tile = "tile"_a = Shape();
  const auto type = "dtype"_a = f32;
  module.def("distribute", tiles::distribute, "x"_a, tile, free,
             "A copy of an array that every rank has. An empty `tile` is chosen.");
  module.def("from_tiles", tiles::from_tiles, "shape"_a, "tile"_a, "dtype"_a, "futures"_a, free,
             "An array of the futures' values, in row-major order.");
  module.def(
      "generate",
      [](const Shape& shape, const std::function<Array(const Shape&, const Shape&)>& make, DType of, const Shape& cut) {
        return tiles::generate(
            shape, of, [make](const tiles::Block& block) { return make(block.start, block.shape); }, cut);
      },
      "shape"_a, "make"_a, then, type, tile, free,
      "An array, each of whose tiles a task makes by `make(start, shape)`.");
  module.def("zeros", tiles::zeros, "shape"_a, then, type, tile, free, "An array of zeros.");
  module.def("ones", tiles::ones, "shape"_a, then, type, tile, free, "An array of ones.");
  module.def("full", tiles::full, "shape"_a, "fill_value"_a, then, type, tile, free, "An array of one number.");
  module.def("arange", tiles::arange, "stop"_a, then, "dtype"_a = i64, tile, free, "The numbers from 0 up to `stop`.");
  module.def("eye", tiles::eye, "n"_a, then, type, tile, free, "The identity matrix.");
  module.def("uniform", tiles::uniform, "rng"_a, "shape"_a, then, type, tile, free,
             "The numbers of `rng.uniform`, whatever the tiles.");
  module.def("normal", tiles::normal, "rng"_a, "shape"_a, then, type, tile, free,
             "The numbers of `rng.normal`, whatever the tiles.");
  module.def(
      "load",
      [](const Path& path, const std::optional<std::string>& dataset, const Shape& cut) {
        return dataset ? tiles::load_hdf5(path, *dataset, cut) : tiles::load(path, cut);
      },
      "path"_a, then, "dataset"_a = nb::none(), tile, free, "The array in an npy file, or a dataset of an HDF5 file.");
  module.def(
      "save",
      [](const Path& path, const TiledArray& x, const std::optional<std::string>& dataset) {
        wait_for_tasks([&] { dataset ? tiles::save_hdf5(path, *dataset, x) : tiles::save(path, x); });
      },
      "path"_a, "x"_a, then, "dataset"_a = nb::none(), "Waits, and writes one npy file, or a dataset of an HDF5 file.");
}

Axes axes_of(const TiledArray& x, const MaybeAxes& axes) { return axes ? *axes : tiles::detail::every_axis(x); }

void bind_reductions(nb::module_& module) {
  const auto x = nb::arg();
  const auto axis = "axis"_a = nb::none();
  const auto keepdims = "keepdims"_a = false;
  using Plain = std::pair<const char*, TiledArray (*)(const TiledArray&, const Axes&, bool)>;
  for (const Plain& each : std::initializer_list<Plain>{{"sum", tiles::sum},
                                                        {"prod", tiles::prod},
                                                        {"max", tiles::max},
                                                        {"min", tiles::min},
                                                        {"all", tiles::all},
                                                        {"any", tiles::any},
                                                        {"mean", tiles::mean}}) {
    module.def(
        each.first,
        [f = each.second](const TiledArray& a, const MaybeAxes& axes, bool keep) {
          return f(a, axes_of(a, axes), keep);
        },
        x, then, axis, keepdims, free, "As for arrays.");
  }
  using Spread = std::pair<const char*, TiledArray (*)(const TiledArray&, const Axes&, bool, double)>;
  for (const Spread& each : std::initializer_list<Spread>{{"var", tiles::var}, {"std", tiles::std}}) {
    module.def(
        each.first,
        [f = each.second](const TiledArray& a, const MaybeAxes& axes, double less, bool keep) {
          return f(a, axes_of(a, axes), keep, less);
        },
        x, then, axis, "correction"_a = 0.0, keepdims, free, "As for arrays.");
  }
  module.def(
      "argmax",
      [](const TiledArray& a, std::optional<int> along, bool keep) {
        return along ? argmax(a, *along, keep) : argmax(a, none, keep);
      },
      x, then, axis, keepdims, free, "As for arrays.");
  module.def(
      "argmin",
      [](const TiledArray& a, std::optional<int> along, bool keep) {
        return along ? argmin(a, *along, keep) : argmin(a, none, keep);
      },
      x, then, axis, keepdims, free, "As for arrays.");
  module.def("concat", tiles::concat, x, then, "axis"_a = 0, free, "The arrays, joined along an axis.");
  module.def("sort", tiles::sort, x, then, "axis"_a = -1, free, "A sorted copy.");
  module.def("cumulative_sum", tiles::cumulative_sum, x, then, "axis"_a, free, "The running total.");
  module.def(
      "fftn", [](const TiledArray& a, const MaybeAxes& axes) { return fftn(a, axes_of(a, axes)); }, x, then,
      "axes"_a = nb::none(), free, "The Fourier transform. One line along each axis must fit a device.");
  module.def(
      "ifftn", [](const TiledArray& a, const MaybeAxes& axes) { return ifftn(a, axes_of(a, axes)); }, x, then,
      "axes"_a = nb::none(), free, "The inverse of `fftn`.");
  module.def(
      "stencil",
      [](const std::function<Array(const Array&)>& f, const TiledArray& a, const Shape& halo, std::string_view boundary,
         Scalar fill, MaybeType type) {
        return stencil(
            f, a, halo,
            {choose<tiles::Boundary>("boundary", boundary, {"constant", "edge", "reflect", "wrap"}), fill, type});
      },
      "f"_a, "x"_a, "halo"_a, then, "boundary"_a = "constant", "fill"_a = 0, "dtype"_a = nb::none(), free,
      "Each tile of the result is `f` of that of `x`, with `halo[axis]` more elements on both sides of each axis.");
}

void bind_linalg(nb::module_& module) {
  module.def("matmul", tiles::matmul, free, "The matrix product.");
  module.def("cholesky", tiles::cholesky, nb::arg(), then, "upper"_a = false, free, "The Cholesky factor.");
  module.def(
      "solve_triangular",
      [](const TiledArray& a, const TiledArray& b, bool upper) { return solve_triangular(a, b, {.upper = upper}); },
      nb::arg(), nb::arg(), then, "upper"_a = false, free, "The `x` of `a @ x == b` for a triangular `a`.");
  module.def("solve_positive_definite", tiles::solve_positive_definite, free,
             "The `x` of `a @ x == b`, by Cholesky's factor.");
  module.def("solve", tiles::solve, free, "The `x` of `a @ x == b`, by LU with partial pivoting.");
  module.def("lstsq", tiles::lstsq, free, "The `x` that makes `a @ x - b` least.");
  module.def(
      "lu",
      [](const TiledArray& x) {
        const auto [order, l, u] = lu(x);
        return std::tuple(order, l, u);
      },
      free, "The permutation of the rows, and the lower and the upper factor.");
  module.def(
      "qr",
      [](const TiledArray& x) {
        const auto [q, r] = qr(x);
        return std::tuple(q, r);
      },
      free, "The reduced factors Q and R.");
  module.def(
      "svd",
      [](const TiledArray& x) {
        const auto [u, s, vh] = svd(x);
        return std::tuple(u, s, vh);
      },
      free, "The reduced U, S and Vh of a tall or a wide matrix.");
  module.def(
      "randomized_svd",
      [](Rng& rng, const TiledArray& x, int64_t rank, int64_t oversampling, int iterations) {
        const auto [u, s, vh] = randomized_svd(rng, x, rank, {oversampling, iterations});
        return std::tuple(u, s, vh);
      },
      "rng"_a, "x"_a, "rank"_a, then, "oversampling"_a = 10, "iterations"_a = 2, free,
      "Nearly the largest singular values of any matrix, and their vectors.");
}

}  // namespace

void bind_tiled_arrays(nb::module_& module) {
  nb::class_<TiledArray> type(module, "TiledArray",
                              "An array that is cut into tiles. Operations submit tasks, and return.");
  bind_type(type);
  bind_elementwise(module, type);
  bind_creation(module);
  bind_reductions(module);
  bind_linalg(module);
}

}  // namespace weft::python
