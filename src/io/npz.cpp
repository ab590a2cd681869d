// NumPy's format for named arrays: a zip archive of npy files. No member is ever extracted to a path.
#include "io/formats.hpp"

#if WEFT_HAS_LIBZIP
#include <zip.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <exception>
#include <utility>

namespace weft::io {
namespace {

constexpr std::string_view member_extension = ".npy";

struct Release {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* file) const { zip_fclose(file); }
};
using Archive = std::unique_ptr<zip_t, Release>;

Archive open_archive(const Path& path, int flags, std::string_view failure) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code));
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail<FileError>(failure, ": ", cause);
}

class MemberReader final : public Source {
 public:
  MemberReader(zip_t* archive, const zip_stat_t& member)
      : Source(member.size), file_(zip_fopen_index(archive, member.index, 0)) {
    if (!file_) fail<FileError>("cannot read it: ", zip_strerror(archive));
  }

  /// Reads to the end, which is where libzip compares the checksum.
  void finish() {
    std::array<char, 1 << 14> unused;
    while (left() > 0) read(unused.data(), std::min<std::uint64_t>(left(), unused.size()), "the member");
    if (read_some(unused.data(), 1) != 0) fail<FileError>("it is longer than the archive's directory says");
  }

 private:
  std::size_t read_some(char* target, std::size_t bytes) {
    const zip_int64_t count = zip_fread(file_.get(), target, bytes);
    if (count < 0) fail<FileError>("it is damaged: ", zip_file_strerror(file_.get()));
    return count;
  }

  void fetch(char* target, std::size_t bytes) override {
    for (std::size_t done = 0; done < bytes;) {
      const std::size_t count = read_some(target + done, bytes - done);
      if (count == 0) fail<FileError>("it is shorter than the archive's directory says");
      done += count;
    }
  }

  std::unique_ptr<zip_file_t, Release> file_;
};

/// Whether the member claims so much more than it takes on disk that the claim is checked before it is believed.
bool is_swollen(const zip_stat_t& member) { return member.size > piece_bytes && member.size / 4 > member.comp_size; }

/// Whether it is a member that archivers add: a folder, or what macOS knows of a file.
bool is_archivers(std::string_view name) {
  return name.ends_with('/') || (name.starts_with("__MACOSX/") && name.find("/._") != std::string_view::npos);
}

/// A member, with its array's name.
struct Entry {
  std::string name;
  zip_stat_t member;
  bool is_named_npy;
};

/// The members, if they fit in the file.
std::vector<Entry> list_entries(zip_t* archive, std::uint64_t file_bytes) {
  std::vector<Entry> entries;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive, i, 0, &member) != 0) fail<FileError>("it is damaged: ", zip_strerror(archive));
    // libzip takes a name with a control character for code page 437, and would turn that into a picture.
    const char* const raw = zip_get_name(archive, i, ZIP_FL_ENC_RAW);
    std::string name = raw != nullptr && is_utf8(raw) ? raw : member.name;
    if (is_archivers(name)) continue;
    if (name.ends_with("/data.pkl")) {
      fail<FileError>("it is a pickle from torch.save, which Weft never loads; save the tensors as safetensors");
    }
    if (member.comp_size > file_bytes) fail<FileError>("its members overlap or claim more bytes than the file has");
    file_bytes -= member.comp_size;
    const bool is_named_npy = name.ends_with(member_extension);
    if (is_named_npy) name.resize(name.size() - member_extension.size());
    entries.push_back({std::move(name), member, is_named_npy});
  }
  return entries;
}

/// Nothing if the member is no npy file, and is not named as one.
std::optional<NpyHeader> read_header(zip_t* archive, const Entry& entry) {
  if (!entry.is_named_npy &&
      (entry.member.size < npy_magic.size() ||
       MemberReader(archive, entry.member).read_text(npy_magic.size(), "the start") != npy_magic))
    return std::nullopt;
  MemberReader reader(archive, entry.member);
  NpyHeader header = read_npy_header(reader);
  if (!header.record_bytes) return header;
  if (const std::uint64_t bytes = records_bytes(header.shape, *header.record_bytes); bytes != reader.left()) {
    fail<FileError>("the shape ", header.shape, " of ", header.is_structured ? "records" : quote(header.parts[0].code),
                    " takes ", bytes, " bytes, and it has ", reader.left());
  }
  return header;
}

void read_member(zip_t* archive, const zip_stat_t& member, std::span<const NpyPart> parts, Members& members) {
  if (is_swollen(member)) MemberReader(archive, member).finish();
  MemberReader reader(archive, member);
  read_npy_parts(reader, read_npy_header(reader), parts, members);
  reader.finish();
}

/// Hands an array's bytes to libzip when it asks for them.
class MemberWriter {
 public:
  MemberWriter(std::string name, const Array& array) : name_(std::move(name)), content_(npy_content(array)) {
    name_ += member_extension;
    if (name_.size() > 0xFFFF) fail<ValueError>("a name in an npz file has at most 65531 bytes");
    const auto is_control = [](unsigned char c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; };
    if (std::ranges::any_of(name_, is_control))
      fail<ValueError>("a name in an npz file has no control character but tabs and line ends; use safetensors");
    if (is_archivers(name_)) fail<ValueError>("in an npz file that name marks macOS's own data; use safetensors");
  }

  void add_to(zip_t* archive) {
    zip_source_t* const source = zip_source_function(archive, &MemberWriter::serve, this);
    const zip_int64_t index = source != nullptr ? zip_file_add(archive, name_.c_str(), source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0) {
      fail<FileError>("cannot add ", quote(name_), ": ", zip_strerror(archive));
    }
  }

  /// Throws what could not pass through libzip's C frames.
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static zip_int64_t serve(void* self, void* data, zip_uint64_t bytes, zip_source_cmd_t command) {
    auto& writer = *static_cast<MemberWriter*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT:
        return writer.describe(*static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_READ:
        return writer.read(static_cast<char*>(data), bytes);
      case ZIP_SOURCE_ERROR: {
        const zip_error_t error{ZIP_ER_INTERNAL, 0, nullptr};
        return zip_error_to_data(&error, data, bytes);
      }
      default:
        return 0;
    }
  }

  zip_int64_t describe(zip_stat_t& member) const {
    zip_stat_init(&member);
    member.valid = ZIP_STAT_SIZE | ZIP_STAT_MTIME;
    member.size = content_.size();
    member.mtime = 315619200;  // 2 January 1980, so that the same arrays give the same file
    return sizeof member;
  }

  zip_int64_t read(char* target, std::size_t bytes) {
    try {
      if (block_.empty()) block_ = content_.next();
    } catch (...) {
      failure_ = std::current_exception();
      return -1;
    }
    const std::size_t count = block_.copy(target, bytes);
    block_.remove_prefix(count);
    return static_cast<zip_int64_t>(count);
  }

  std::string name_;
  Content content_;
  std::string_view block_;
  std::exception_ptr failure_;
};

void write_archive(const Path& path, std::deque<MemberWriter>& members) {
  if (members.empty()) {  // libzip would delete the file, so write the one record that an empty archive has
    Content end_of_directory("PK\5\6" + std::string(18, '\0'), {});
    return write_file(path, [&] { return end_of_directory.next(); });
  }
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE, "cannot write it");
  for (MemberWriter& member : members) member.add_to(archive.get());
  if (zip_close(archive.get()) != 0) {
    for (const MemberWriter& member : members) member.rethrow();
    fail<FileError>("cannot write it: ", zip_strerror(archive.get()));
  }
  std::ignore = archive.release();  // zip_close has freed it
}

}  // namespace

void read_npz(const Path& path, Members& members) {
  const Archive archive = open_archive(path, ZIP_RDONLY, "its zip directory is damaged or cut off");
  std::vector<std::pair<Entry, std::vector<NpyPart>>> wanted;
  std::uint64_t inflated = 0;
  for (const Entry& entry : list_entries(archive.get(), InputFile(path).left())) {
    if (!members.may_want(entry.name)) continue;
    const std::optional<NpyHeader> header =
        within(quote(entry.name), [&] { return read_header(archive.get(), entry); });
    if (!header) members.offer({entry.name, {}, std::nullopt, ""}, "it is not in npy format");
    std::vector<NpyPart> parts = header ? offer_npy(entry.name, *header, members) : std::vector<NpyPart>();
    if (parts.empty()) continue;
    if (is_swollen(entry.member)) {
      const std::uint64_t room = members.device().capabilities().memory_bytes - inflated;
      if (entry.member.size > room) {
        fail<FileError>(quote(entry.name), " inflates from ", entry.member.comp_size, " to ", entry.member.size,
                        " bytes, and ", members.device(), " has room for ", room);
      }
      inflated += entry.member.size;
    }
    wanted.emplace_back(entry, std::move(parts));
  }
  for (const auto& each : wanted)
    within(quote(each.first.name), [&] { read_member(archive.get(), each.first.member, each.second, members); });
}

void write_npz(const Path& path, const Tree& tree) {
  std::deque<MemberWriter> members;
  for (const auto& entry : tree) within(quote(entry.first), [&] { members.emplace_back(entry.first, entry.second); });
  replace_file(path, [&](const Path& temporary) { write_archive(temporary, members); });
}

}  // namespace weft::io

#else

namespace weft::io {

constexpr std::string_view no_libzip = "npz needs libzip, which this Weft was built without; use safetensors or npy";

void read_npz(const Path&, Members&) { fail<FileError>(no_libzip); }
void write_npz(const Path&, const Tree&) { fail<FileError>(no_libzip); }

}  // namespace weft::io

#endif
