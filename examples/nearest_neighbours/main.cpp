// Gives each image the label of its nearest neighbour among the known ones, and says how many are right.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "classify.hpp"

using namespace weft;

namespace {

constexpr const char* usage =
    R"(usage: nearest_neighbours [--device SPEC] [--output FILE] [IMAGES LABELS [NEW_IMAGES [NEW_LABELS]]]

Gives each image the label of the nearest known image. Every file is in npy format.
  IMAGES, LABELS   n images of any shape and real type, and their n labels (default: 1797 handwritten digits).
                   Given alone, the even rows are the known images and the odd rows are classified.
  NEW_IMAGES       the images to classify; all of IMAGES are then known
  NEW_LABELS       their true labels, for the accuracy
  --device SPEC    such as cpu or opencl:0, or all (default: $WEFT_DEVICE, else the best GPU, else cpu)
  --output FILE    saves the labels that were found
)";

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options {
  bool help = false;
  std::string device;
  std::string output;
  std::vector<std::string> files;
};

Options parse(const std::vector<std::string>& words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const std::string name = word.substr(0, word.find('='));
    if (word == "--help" || word == "-h") return {true, "", "", {}};
    if (name == "--device" || name == "--output") {
      const std::string value = name != word ? word.substr(name.size() + 1) : ++i < words.size() ? words[i] : "";
      if (value.empty()) throw UsageError(name + " needs a value");
      (name == "--device" ? options.device : options.output) = value;
    } else if (word.starts_with('-')) {
      throw UsageError("there is no option " + word);
    } else {
      options.files.push_back(word);
    }
  }
  if (options.files.empty()) options.files = {DIGITS_FOLDER "/digit_images.npy", DIGITS_FOLDER "/digit_labels.npy"};
  if (options.files.size() == 1) throw UsageError("the images need a file of labels after them");
  if (options.files.size() > 4) throw UsageError("it takes at most four files");
  return options;
}

/// The images of a file, one to a row.
Array load_images(const std::string& path) {
  const Array images = load(path, cpu());
  if (images.ndim() < 2 || images.size() == 0) {
    throw ShapeError(path + " has shape " + to_string(images.shape()) + ", and images need [count, pixels...]");
  }
  if (images.dtype() == c64 || images.dtype() == c128) throw TypeError(path + " holds complex numbers, and not pixels");
  const Array rows = images.reshape({images.shape()[0], -1});
  const Array usable = all(abs(rows.astype(f32)) < 1e15, 1);  // so that squared distances fit in f32
  if (!all(usable).item<bool>()) {
    throw ValueError(path + ": image " + to_string(argmin(usable)) + " has a pixel that is NaN, infinite or over 1e15");
  }
  return rows;
}

Array load_labels(const std::string& path, const Array& images) {
  const Array labels = load(path, cpu());
  const std::int64_t count = images.shape()[0];
  if (labels.shape() != Shape{count} && labels.shape() != Shape{count, 1}) {
    throw ShapeError(path + " has shape " + to_string(labels.shape()) + ", and " + std::to_string(count) +
                     " images need one label each");
  }
  return labels.reshape({count});
}

struct Task {
  Array known, labels, asked;
  Array truth;  // none if the new images have no labels
};

Task load_task(const std::vector<std::string>& files) {
  const Array images = load_images(files[0]), labels = load_labels(files[1], images);
  if (files.size() == 2) {
    if (labels.size() < 2) throw ShapeError(files[0] + " has one image, which leaves none to classify");
    const Slice even = slice(0, none, 2), odd = slice(1, none, 2);
    return {images(even), labels(even), images(odd), labels(odd)};
  }
  const Array asked = load_images(files[2]);
  if (asked.shape()[1] != images.shape()[1]) {
    throw ShapeError("the images of " + files[0] + " have " + std::to_string(images.shape()[1]) +
                     " pixels, and those of " + files[2] + " have " + std::to_string(asked.shape()[1]));
  }
  return {images, labels, asked, files.size() == 4 ? load_labels(files[3], asked) : Array()};
}

/// As much of the task as the interpreter does in a moment: it is there to check kernels, at a thousandth of the speed.
Task sample_of(Task task) {
  const Slice first = slice(0, (std::int64_t{1} << 21) / task.known.size());
  task.asked = task.asked(first);
  if (task.truth.has_value()) task.truth = task.truth(first);
  return task;
}

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

/// Classifies on one device, prints a line about it, and returns the labels.
Array run(const Task& task, Device device) {
  const Array known = task.known.to(device), labels = task.labels.to(device), asked = task.asked.to(device);
  const long long count = asked.shape()[0];
  Array answers;
  const auto timed = [&] {
    const double start = now();
    double shown = start;
    answers = classify(known, labels, asked, [&](long long done) {
      const double time = now();
      if (done == count || time - shown < 1) return;
      shown = time;
      std::fprintf(stderr, "  %s: %lld of %lld images, about %.0f s to go\n", device.spec().c_str(), done, count,
                   (time - start) * static_cast<double>(count - done) / static_cast<double>(done));
    });
    return now() - start;
  };
  const double first = timed();

  std::printf("%s (%s): ", device.spec().c_str(), device.name().c_str());
  if (task.truth.has_value()) {
    const auto right = sum(answers == task.truth.to(device)).item<long long>();
    std::printf("accuracy %.2f%%, %lld of %lld right", 100.0 * right / count, right, count);
  } else {
    std::printf("%lld classified", count);
  }
  std::printf(", in %.3f s", first);
  if (first < 5 && device.spec() != "reference") std::printf(" (%.2f ms once compiled)", 1000 * timed());
  std::printf("\n");
  std::fflush(stdout);
  return answers;
}

int run(const Options& options) {
  const bool every = options.device == "all";
  const std::vector<Device> chosen =
      every ? devices() : std::vector{options.device.empty() ? default_device() : device(options.device)};
  const Task task = load_task(options.files);
  std::printf("%s images to classify, %s known, %s pixels each\n", std::to_string(task.asked.shape()[0]).c_str(),
              std::to_string(task.known.shape()[0]).c_str(), std::to_string(task.known.shape()[1]).c_str());
  std::fflush(stdout);

  int status = 0;
  for (const Device device : chosen) {
    try {
      const Task part = every && device.spec() == "reference" ? sample_of(task) : task;
      if (part.asked.size() == 0) {
        std::printf("reference: skipped, as these images are too many for an interpreter\n");
        continue;
      }
      const Array answers = run(part, device);
      if (device == chosen.front() && !options.output.empty()) save(options.output, answers);
    } catch (const Error& error) {  // the other devices may still work
      std::fprintf(stderr, "nearest_neighbours: on %s: %s\n", device.spec().c_str(), error.what());
      status = 1;
    }
  }
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Options options = parse({argv + 1, argv + argc});
    if (!options.help) return run(options);
    std::printf("%s", usage);
    return 0;
  } catch (const UsageError& error) {
    std::fprintf(stderr, "nearest_neighbours: %s\n%s", error.what(), usage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nearest_neighbours: %s\n", error.what());
    return 1;
  }
}
