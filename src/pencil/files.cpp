#include <optional>

#include "pencil/state.hpp"

namespace weft::pencil {

namespace {

/// A File is an NpyFile or an Hdf5Dataset.
template <class File, class Draft, class... Name>
void save_to(const std::filesystem::path& path, const PencilArray& array, const Name&... dataset) {
  const Opened x(array, "save");
  std::optional<Draft> draft;
  x.team.begin([&] { return cat("save to ", path, dataset..., " for ", x.describe()); });
  x.team.together([&] {
    if (x.team.rank() == 0) draft.emplace(path, dataset..., x.blocks.global, x.block.array.dtype());
  });
  const std::string draft_path = x.team.broadcast(draft ? draft->path().string() : "", 0);
  x.team.together([&] {
    const File file(draft_path, dataset...);
    file.write(x.block.box.start, x.block.array);
    file.flush();
  });
  x.team.together([&] {
    if (draft) draft->commit();
  });
}

template <class File, class... Name>
PencilArray load_from(const std::filesystem::path& path, const Decomposition& decomposition, Device device,
                      const Name&... dataset) {
  const detail::DecompositionState& spread = Access::state(decomposition);
  Array block;
  spread.team->begin([&] {
    const File file(path, dataset...);
    if (file.shape() != spread.blocks.global) {
      refuse<ShapeError>("load: ", path, " has shape ", file.shape(), " and the decomposition ", spread.blocks.global);
    }
    block = file.read(spread.own.start, spread.own.shape, device);
    return cat("load from ", path, dataset..., " for ", file.dtype(), " of ", spread.blocks.describe());
  });
  return {decomposition, block};
}

}  // namespace

void save(const std::filesystem::path& path, const PencilArray& x) { save_to<NpyFile, NpyDraft>(path, x); }

void save_hdf5(const std::filesystem::path& path, const std::string& dataset, const PencilArray& x) {
  save_to<Hdf5Dataset, Hdf5Draft>(path, x, dataset);
}

PencilArray load(const std::filesystem::path& path, const Decomposition& decomposition, Device device) {
  return load_from<NpyFile>(path, decomposition, device);
}

PencilArray load_hdf5(const std::filesystem::path& path, const std::string& dataset, const Decomposition& decomposition,
                      Device device) {
  return load_from<Hdf5Dataset>(path, decomposition, device, dataset);
}

}  // namespace weft::pencil
