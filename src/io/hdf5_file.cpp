// The library is loaded on first use: it brings dozens of others with it, which every program would wait for.
#include "io/hdf5_file.hpp"

#if defined(WEFT_HDF5_FILE)

#include <hdf5.h>

#include <algorithm>

#include "backends/vendor_library.hpp"
#include "base/mutex.hpp"
#include "base/shapes.hpp"
#include "base/system.hpp"
#include "base/types.hpp"

namespace weft::io {
namespace {

const backends::VendorLibrary& library() {
  static const auto* const once = new backends::VendorLibrary("HDF5", "WEFT_HDF5_LIBRARY", {WEFT_HDF5_FILE});
  return *once;
}

template <class Pointer>
Pointer symbol(const char* name) try {
  Pointer found = nullptr;
  library().bind(found, name);
  return found;
} catch (const DeviceError& error) {
  throw FileError(error.what());
}

// The header turns some names into those of a version, so they are expanded before they are quoted.
#define WEFT_QUOTED(name) #name
#define H5(name) symbol<decltype(&(name))>(WEFT_QUOTED(name))

/// Throws what the library has said of the failure, if `status` is one.
template <class Status>
Status checked(Status status) {
  if (static_cast<std::int64_t>(status) >= 0) return status;
  std::string cause;
  const auto note = [](unsigned /*depth*/, const H5E_error2_t* error, void* text) {
    auto& innermost = *static_cast<std::string*>(text);
    if (innermost.empty() && error->desc != nullptr) innermost = error->desc;
    return herr_t{0};
  };
  H5(H5Ewalk2)(H5E_DEFAULT, H5E_WALK_UPWARD, note, &cause);
  std::ranges::replace(cause, '\n', ' ');
  fail<FileError>("HDF5 reports: ", cause);
}

/// Any object of the library's.
class Id {
 public:
  explicit Id(hid_t id) : id_(checked(id)), release_(H5(H5Idec_ref)) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, -1)), release_(other.release_) {}
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  Id& operator=(Id&&) = delete;
  ~Id() {
    if (id_ >= 0) release_(id_);
  }

  operator hid_t() const { return id_; }
  void close() { checked(release_(std::exchange(id_, -1))); }

 private:
  hid_t id_;
  int (*release_)(hid_t);
};

/// If the program names one of these itself, the linker has moved it there, and the library's own is never set.
hid_t predefined(const std::string& name) {
  const hid_t own = *symbol<const hid_t*>((name + "_g").c_str());
  const auto* const moved = static_cast<const hid_t*>(own < 0 ? os::global_symbol(name + "_g") : nullptr);
  return moved != nullptr ? *moved : own;
}

/// As h5py stores them: booleans are an enumeration, and complex numbers are records of two `parts`.
Id type_of(DType type, const std::array<std::string, 2>& parts = {"r", "i"}) {
  const auto bytes = static_cast<std::size_t>(itemsize(type));
  if (type == boolean) {
    Id truth(H5(H5Tenum_create)(type_of(i8)));
    for (const std::int8_t value : {std::int8_t{0}, std::int8_t{1}})
      checked(H5(H5Tenum_insert)(truth, value == 0 ? "FALSE" : "TRUE", &value));
    return truth;
  }
  if (is_complex(type)) {
    Id record(H5(H5Tcreate)(H5T_COMPOUND, bytes));
    for (std::size_t i = 0; i < 2; ++i)
      checked(H5(H5Tinsert)(record, parts.at(i).c_str(), i * bytes / 2, type_of(real_type(type))));
    return record;
  }
  const std::string name = is_integer(type) ? cat("H5T_STD_", is_signed(type) ? 'I' : 'U', bit_width(type), "LE")
                                            : cat("H5T_IEEE_F", type == f64 ? 64 : 32, "LE");
  Id plain(H5(H5Tcopy)(predefined(name)));
  if (is_half(type)) {
    const std::size_t fraction = type == f16 ? 10 : 7;
    checked(H5(H5Tset_fields)(plain, 15, fraction, 15 - fraction, 0, fraction));
    checked(H5(H5Tset_size)(plain, bytes));
    checked(H5(H5Tset_ebias)(plain, type == f16 ? 15 : 127));
  }
  return plain;
}

std::string member_name(hid_t type, unsigned index) {
  const std::unique_ptr<char, herr_t (*)(void*)> name(H5(H5Tget_member_name)(type, index), H5(H5free_memory));
  return name ? name.get() : "";
}

/// The type that a stored one is loaded as, if there is one.
std::optional<DType> dtype_for(hid_t stored) {
  const auto bytes = static_cast<int>(std::min<std::size_t>(H5(H5Tget_size)(stored), 32));
  const H5T_class_t family = H5(H5Tget_class)(stored);
  if (family == H5T_INTEGER && bytes <= 8)
    return H5(H5Tget_sign)(stored) == H5T_SGN_NONE ? unsigned_type(bytes) : signed_type(bytes);
  if (family == H5T_FLOAT && bytes <= 8)
    return bytes > 4 ? f64 : bytes != 2 ? f32 : H5(H5Tget_ebias)(stored) == 15 ? f16 : bf16;
  if (family != H5T_ENUM && family != H5T_COMPOUND) return none;
  const std::string pair =
      H5(H5Tget_nmembers)(stored) == 2 ? member_name(stored, 0) + ' ' + member_name(stored, 1) : "";
  if (family == H5T_ENUM)
    return pair == "FALSE TRUE" && bytes == 1 ? std::optional(boolean) : dtype_for(Id(H5(H5Tget_super)(stored)));
  if (pair != "r i" && pair != "re im" && pair != "real imag") return none;
  const std::optional<DType> part = dtype_for(Id(H5(H5Tget_member_type)(stored, 0)));
  return part && is_float(*part) ? std::optional(complex_type(*part)) : none;
}

std::string name_of(hid_t stored) {
  const H5T_class_t family = H5(H5Tget_class)(stored);
  const std::array names{"integer",  "float",     "time", "string", "bitfield", "opaque",
                         "compound", "reference", "enum", "vlen",   "array"};
  const auto index = static_cast<std::size_t>(family);
  return cat(index < names.size() ? names.at(index) : "unknown", " of ", H5(H5Tget_size)(stored), " bytes");
}

std::vector<hsize_t> extents_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Id space_of(const Shape& shape) {
  if (shape.empty()) return Id(H5(H5Screate)(H5S_SCALAR));
  return Id(H5(H5Screate_simple)(static_cast<int>(shape.size()), extents_of(shape).data(), nullptr));
}

/// Keeps the library from printing its errors, and then gives other users of it their own setting back.
class Quiet {
 public:
  Quiet() : set_(H5(H5Eset_auto2)) {
    checked(H5(H5open)());
    H5(H5Eget_auto2)(H5E_DEFAULT, &handler_, &context_);
    set_(H5E_DEFAULT, nullptr, nullptr);
  }
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet() { set_(H5E_DEFAULT, handler_, context_); }

 private:
  decltype(&H5Eset_auto2) set_;
  H5E_auto2_t handler_ = nullptr;
  void* context_ = nullptr;
};

Mutex& library_mutex() {
  static Mutex& once = *new Mutex();
  return once;
}

}  // namespace

struct Hdf5File::State {
  // The header's names for these flags call into the library.
  static constexpr unsigned read_only = 0, read_write = 1, truncate = 2;

  State(const Path& path, Use use)
      : file(use == Use::create ? H5(H5Fcreate)(path.c_str(), truncate, H5P_DEFAULT, H5P_DEFAULT)
                                : H5(H5Fopen)(path.c_str(), use == Use::read ? read_only : read_write, H5P_DEFAULT)) {}

  /// The library takes a missing group on the way for an error.
  bool has(const std::string& name) const { return H5(H5Lexists)(file, name.c_str(), H5P_DEFAULT) > 0; }

  bool is_dataset(const std::string& name) const {
    return H5(H5Iget_type)(Id(H5(H5Oopen)(file, name.c_str(), H5P_DEFAULT))) == H5I_DATASET;
  }

  Id open(const std::string& name) const {
    if (name.find('\0') != std::string::npos || !has(name) || !is_dataset(name))
      fail<FileError>("it has no dataset ", quote(name), "; list_members gives those that it has");
    return Id(H5(H5Dopen2)(file, name.c_str(), H5P_DEFAULT));
  }

  /// Whether `look_up`, which is H5Lexists or H5Oexists_by_name, would follow a link to another file.
  bool leads_away(decltype(&H5Lexists) look_up, const std::string& name) const {
    const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void* has_tried) {
      *static_cast<bool*>(has_tried) = true;
      return herr_t{-1};
    };
    bool has_tried = false;
    const Id access(H5(H5Pcreate)(predefined("H5P_CLS_LINK_ACCESS_ID")));
    checked(H5(H5Pset_elink_cb)(access, refuse, &has_tried));
    look_up(file, name.c_str(), access);
    return has_tried;
  }

  Lock lock{library_mutex()};
  Quiet quiet;
  Id file;
};

Hdf5File::Hdf5File(const Path& path, Use use) {
  static_cast<void>(InputFile(path));  // for its plainer errors
  state_ = std::make_unique<State>(path, use);
}

Hdf5File::~Hdf5File() = default;

std::vector<std::string> Hdf5File::names() const {
  std::vector<std::string> found;
  const auto note = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* names) {
    if (link->type == H5L_TYPE_HARD) static_cast<std::vector<std::string>*>(names)->emplace_back(name);
    return herr_t{0};
  };
  checked(H5(H5Lvisit)(state_->file, H5_INDEX_NAME, H5_ITER_INC, note, &found));
  std::erase_if(found, [&](const std::string& name) { return !state_->is_dataset(name); });
  return found;
}

Hdf5File::Dataset Hdf5File::describe(const std::string& name) const {
  const Id dataset = state_->open(name), type(H5(H5Dget_type)(dataset)), space(H5(H5Dget_space)(dataset));
  std::vector<hsize_t> extents(static_cast<std::size_t>(checked(H5(H5Sget_simple_extent_ndims)(space))));
  checked(H5(H5Sget_simple_extent_dims)(space, extents.data(), nullptr));
  Dataset found{{name, {}, dtype_for(type), name_of(type)}, -1};
  for (const hsize_t extent : extents) found.member.shape.push_back(static_cast<std::int64_t>(extent));
  if (H5(H5Sget_simple_extent_type)(space) == H5S_NULL) found.member.shape = {0};
  // For elements that lie elsewhere or nowhere yet, the library gives an offset all the same.
  const bool lies_here = H5(H5Dget_storage_size)(dataset) > 0 &&
                         H5(H5Pget_external_count)(Id(H5(H5Dget_create_plist)(dataset))) == 0 &&
                         !state_->leads_away(H5(H5Oexists_by_name), name);
  if (lies_here && found.member.dtype && H5(H5Tequal)(type, type_of(*found.member.dtype)) > 0)
    found.offset = static_cast<std::int64_t>(H5(H5Dget_offset)(dataset));  // all ones unless it is in one piece
  return found;
}

void Hdf5File::read(const std::string& name, const Shape& start, const Shape& shape, std::span<char> bytes) const {
  const Id dataset = state_->open(name), stored(H5(H5Dget_type)(dataset)), space(H5(H5Dget_space)(dataset));
  const std::optional<DType> type = dtype_for(stored);
  if (!type || element_count(shape) * itemsize(*type) != std::ssize(bytes) ||
      H5(H5Sget_simple_extent_ndims)(space) != std::ssize(shape)) {
    fail<FileError>("it has changed since it was opened");
  }
  const Id wanted = H5(H5Tget_class)(stored) == H5T_ENUM ? Id(H5(H5Tget_native_type)(stored, H5T_DIR_ASCEND))
                    : is_complex(*type) ? type_of(*type, {member_name(stored, 0), member_name(stored, 1)})
                                        : type_of(*type);
  if (!shape.empty()) {
    checked(H5(H5Sselect_hyperslab)(space, H5S_SELECT_SET, extents_of(start).data(), nullptr, extents_of(shape).data(),
                                    nullptr));
  }
  checked(H5(H5Dread)(dataset, wanted, space_of(shape), space, H5P_DEFAULT, bytes.data()));
}

std::int64_t Hdf5File::add(const std::string& name, const Shape& shape, DType type) const {
  if (state_->leads_away(H5(H5Lexists), name))
    fail<FileError>(quote(name), " lies behind a link to another file; save to that file instead");
  if (state_->has(name)) {
    if (!state_->is_dataset(name)) fail<FileError>(quote(name), " is a group, which a dataset may not replace");
    checked(H5(H5Ldelete)(state_->file, name.c_str(), H5P_DEFAULT));
  }
  const Id link(H5(H5Pcreate)(predefined("H5P_CLS_LINK_CREATE_ID")));
  checked(H5(H5Pset_create_intermediate_group)(link, 1));
  checked(H5(H5Pset_char_encoding)(link, H5T_CSET_UTF8));
  const Id layout(H5(H5Pcreate)(predefined("H5P_CLS_DATASET_CREATE_ID")));
  checked(H5(H5Pset_alloc_time)(layout, H5D_ALLOC_TIME_EARLY));
  checked(H5(H5Pset_fill_time)(layout, H5D_FILL_TIME_NEVER));
  const Id dataset(
      H5(H5Dcreate2)(state_->file, name.c_str(), type_of(type), space_of(shape), link, layout, H5P_DEFAULT));
  return static_cast<std::int64_t>(H5(H5Dget_offset)(dataset));
}

void Hdf5File::close() { state_->file.close(); }

}  // namespace weft::io

#else

namespace weft::io {

struct Hdf5File::State {};

Hdf5File::Hdf5File(const Path& /*path*/, Use /*use*/) {
  fail<FileError>("this Weft was built without HDF5's headers (Debian: libhdf5-dev)");
}
Hdf5File::~Hdf5File() = default;

// None can be reached.
std::vector<std::string> Hdf5File::names() const { return {}; }
Hdf5File::Dataset Hdf5File::describe(const std::string&) const { return {}; }
void Hdf5File::read(const std::string&, const Shape&, const Shape&, std::span<char>) const {}
std::int64_t Hdf5File::add(const std::string&, const Shape&, DType) const { return -1; }
void Hdf5File::close() {}

}  // namespace weft::io

#endif
