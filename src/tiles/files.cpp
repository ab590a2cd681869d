// Files that several ranks read or write. A task that meets a FileError gives its message as a report, so that every
// rank can throw that error, and not TaskFailed.
#include <bit>
#include <fstream>
#include <map>
#include <weft/creation.hpp>
#include <weft/hdf5.hpp>
#include <weft/npy.hpp>

#include "tiles/monitor.hpp"
#include "tiles/text.hpp"
#include "tiles/tiles.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

constexpr char error_mark = '!';

Place first_device_of(int rank) { return {rank, 1}; }

Array array_of(const std::string& text) { return from_bytes(text.data(), text.size(), {text.size()}, u8, cpu()); }

std::string text_of(const Array& array) {
  std::string text(array.size(), '\0');
  to_bytes(array, text.data(), text.size());
  return text;
}

template <class Action>
Array report_on(const Action& action) {
  try {
    return array_of(action());
  } catch (const FileError& error) {
    return array_of(error_mark + std::string(error.what()));
  }
}

/// A body whose inputs are reports. It passes on the first of an error, and if there is none it acts.
Body after_reports(std::function<void()> action) {
  return [action = std::move(action)](const Arrays& reports) {
    for (const Array& report : reports) {
      if (report.size() > 0) return report;
    }
    return report_on([&] {
      action();
      return "";
    });
  };
}

std::string fetch_report(const char* operation, const Future& report) {
  std::string text;
  Engine::current(operation).collect(operation, {report}, cpu(),
                                     [&](std::size_t, const Array& value) { text = text_of(value); });
  if (text.starts_with(error_mark)) throw FileError(text.substr(1));
  return text;
}

void write_trace(const std::filesystem::path& path, const Arrays& events) {
  errno = 0;
  std::ofstream file(path, std::ios::binary);
  file << R"({"displayTimeUnit":"ms","traceEvents":[)";
  for (std::size_t rank = 0; rank < events.size(); ++rank) file << (rank == 0 ? "\n" : ",\n") << text_of(events[rank]);
  file << "\n]}\n";
  file.close();
  if (!file)
    refuse<FileError>("Runtime::save_trace", "cannot write ", path, ": ", std::generic_category().message(errno));
}

/// What tells whether a file has been changed or replaced.
std::pair<std::filesystem::file_time_type, std::uintmax_t> stamp_of(const std::filesystem::path& path) {
  std::error_code gone;
  return {std::filesystem::last_write_time(path, gone), std::filesystem::file_size(path, gone)};
}

/// A File is an NpyFile or an Hdf5Dataset. Tiles that would fill half of their device stay in it.
template <class File, class... Name>
TiledArray load_from(const std::filesystem::path& given, const Shape& tile, const Name&... dataset) {
  const File file(given, dataset...);
  const Tiling tiling("load", file.shape(), tile);
  const std::filesystem::path path = std::filesystem::absolute(given);
  const auto read_later = [path, stamp = stamp_of(path), later = std::make_shared<const File>(path, dataset...)](
                              const Block& block, Device device) {
    Array tile_read = stamp_of(path) == stamp ? later->read(block.start, block.shape, device) : Array();
    if (tile_read.has_value() && stamp_of(path) == stamp) return tile_read;
    refuse<FileError>("load", path, " has changed, and the array was too large to be read at once");
  };
  const auto bytes_of = [&](const Shape& index) { return product(tiling.block(index).shape) * itemsize(file.dtype()); };
  std::map<Place, std::int64_t> shares;
  const Dealer deal("load", tiling.grid);
  for (const Shape& index : indices_of(tiling.grid)) shares[deal.place(index)] += bytes_of(index);

  return build("load", tiling, file.dtype(), [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    const Block block = tiling.block(index);
    Task task{"load", index, dealer.place(index), [&](const Arrays&) { return file.read(block.start, block.shape); }};
    const World& world = engine.world();
    const bool stays =
        task.place.rank == world.rank &&
        2 * shares[task.place] > world.devices[std::countr_zero(task.place.devices)].capabilities().memory_bytes;
    if (!stays) return engine.run_now(std::move(task));
    return engine.refer(task, [=](Device device) { return read_later(block, device); }, bytes_of(index));
  });
}

template <class File, class Draft, class... Name>
void save_to(const std::filesystem::path& path, const Tiles& tiles, const Name&... dataset) {
  Engine& engine = Engine::current("save");
  std::shared_ptr<Draft> draft;
  const auto begin = [&](const Arrays&) {
    return report_on(
        [&] { return (draft = std::make_shared<Draft>(path, dataset..., tiles.shape, tiles.type))->path(); });
  };
  const std::string draft_path = fetch_report("save", engine.run_now({"save", {}, first_device_of(0), begin}));

  std::map<int, std::vector<Future>> written;
  for (const Shape& index : indices_of(tiles.grid)) {
    Body write = [draft_path, dataset..., start = tiles.block(index).start](const Arrays& in) {
      return report_on([&] {
        File(draft_path, dataset...).write(start, in[0]);
        return "";
      });
    };
    const Place place = Access::node(tiles.at(index))->place;
    written[place.rank].push_back(
        engine.submit({"save", index, place, std::move(write), {tiles.at(index)}, BodyKind::view}));
  }
  std::vector<Future> flushed;
  for (auto& [rank, reports] : written) {
    Body flush = after_reports([draft_path, dataset...] { File(draft_path, dataset...).flush(); });
    flushed.push_back(
        engine.submit({"save", {}, first_device_of(rank), std::move(flush), std::move(reports), BodyKind::view}));
  }
  // The task alone holds the draft, so that after a failure it is gone before any rank hears of that.
  Body commit = after_reports([draft = std::move(draft)] { draft->commit(); });
  fetch_report("save", engine.submit({"save", {}, first_device_of(0), std::move(commit), flushed, BodyKind::view}));
}

}  // namespace

TiledArray load(const std::filesystem::path& path, const Shape& tile) { return load_from<NpyFile>(path, tile); }

TiledArray load_hdf5(const std::filesystem::path& path, const std::string& dataset, const Shape& tile) {
  return load_from<Hdf5Dataset>(path, tile, dataset);
}

void save(const std::filesystem::path& path, const TiledArray& array) {
  const Tiles& tiles = operand_of("save", array);
  if (tiles.type == bf16) refuse<TypeError>("save", "NumPy's format has no bf16; use astype(f32)");
  save_to<NpyFile, NpyDraft>(path, tiles);
}

void save_hdf5(const std::filesystem::path& path, const std::string& dataset, const TiledArray& array) {
  save_to<Hdf5Dataset, Hdf5Draft>(path, operand_of("save_hdf5", array), dataset);
}

void Runtime::save_trace(const std::filesystem::path& path) const {
  Engine& engine = Engine::current("Runtime::save_trace");
  engine.wait();
  const std::string own = engine.monitor().end_trace();
  std::vector<Future> events;
  events.reserve(ranks());
  for (int each = 0; each < ranks(); ++each)
    events.push_back(
        engine.run_now({"trace", {}, first_device_of(each), [&](const Arrays&) { return array_of(own); }}));
  const auto write = [path](const Arrays& in) {
    return report_on([&] {
      write_trace(path, in);
      return "";
    });
  };
  fetch_report("Runtime::save_trace", engine.submit({"trace", {}, first_device_of(0), write, events, BodyKind::view}));
}

}  // namespace weft::tiles
