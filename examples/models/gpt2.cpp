// Continues a text with GPT-2. It reads token ids from its input, and writes them and the new ones as they come:
//
//   examples/models/tokens.py FOLDER encode "Once upon a time" | gpt2 FOLDER | examples/models/tokens.py FOLDER decode
//
// Usage: gpt2 FOLDER [COUNT [TEMPERATURE]]. A temperature of 0 always takes the likeliest token.
#include "gpt2.hpp"

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <iterator>

using namespace weft;

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4) throw ValueError("usage: gpt2 FOLDER [COUNT [TEMPERATURE]] < TOKENS");
  const int count = argc > 2 ? std::stoi(argv[2]) : 40;
  const double temperature = argc > 3 ? std::stod(argv[3]) : 0.8;
  if (count < 1 || !(temperature >= 0))
    throw ValueError("the count must be positive, and the temperature not negative");
  const std::vector<int> prompt{std::istream_iterator<int>(std::cin), {}};
  if (prompt.empty() || !std::cin.eof()) throw ValueError("the input must be token ids, with spaces between them");

  std::cerr << "loading GPT-2 on " << default_device() << '\n';
  const nn::Layer model = gpt2::model();
  nn::Setup net = gpt2::load(std::filesystem::path(argv[1]) / "model.safetensors");
  for (const int token : prompt) std::cout << token << '\n';

  Rng rng(1);
  Array tokens = asarray(prompt)(newaxis);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) {
    const nn::Output out = nn::apply(model, tokens, net.parameters, net.state, nn::Mode::test);
    net.state = out.state;
    const auto [logits, candidates] = top_k(out.y(0), 40);
    const int token =
        (temperature == 0 ? candidates(0) : take(candidates, rng.categorical(logits / temperature))).item<int>();
    std::cout << token << '\n' << std::flush;
    tokens = asarray(std::vector{token}, {1, 1});
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::cerr << '\n' << count << " tokens in " << taken.count() << " s\n";
} catch (const std::exception& error) {
  std::cerr << "gpt2: " << error.what() << "\n";
  return EXIT_FAILURE;
}
