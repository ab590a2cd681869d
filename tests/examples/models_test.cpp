// The examples' published models, against the logits that PyTorch gives for them.
#include "../../examples/models/gpt2.hpp"
#include "../../examples/models/resnet.hpp"
#include "nn/support.hpp"
#include "support/build.hpp"

namespace weft::test {
namespace {

class PublishedModels : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(weights("gpt2")) || !std::filesystem::exists(weights("resnet18")))
      GTEST_SKIP() << "their weights have not been downloaded; scripts/fetch-models does that";
  }

  static std::filesystem::path weights(const std::string& model) {
    return source_file("build/models/" + model + "/model.safetensors");
  }

 private:
  DeviceScope scope_{cpu()};
};

TEST_F(PublishedModels, ResNet18) {
  const nn::Layer model = resnet::model();
  const nn::Setup net = nn::from_state_dict(model, load_tree(weights("resnet18")));
  const Array image = (square(arange(3 * 224 * 224, i32) % 1009) % 1009 / 504.5 - 1).reshape({1, 3, 224, 224});
  EXPECT_THAT(nn::apply(model, image, net.parameters, net.state, nn::Mode::test).y,
              IsNear(from_generator("resnet18", "models").at("logits"), 2e-5));
}

TEST_F(PublishedModels, Gpt2AtOnceAndTokenByToken) {
  const Tree expected = from_generator("gpt2", "models");
  const Array &tokens = expected.at("tokens"), &logits = expected.at("logits");
  const nn::Setup net = gpt2::load(weights("gpt2"));
  const Slice kept = slice(0, none, 251);
  EXPECT_THAT(nn::apply(gpt2::model(false), tokens, net.parameters, net.state).y(ellipsis, kept), IsNear(logits, 2e-5));
  nn::Output out{{}, net.state};
  for (int begin = 0, end = 9; end <= 13; begin = end++) {
    out = nn::apply(gpt2::model(), tokens(all(), slice(begin, end)), net.parameters, out.state, nn::Mode::test);
    EXPECT_THAT(out.y(all(), kept), IsNear(logits(all(), end - 1), 2e-5)) << end;
  }
}

}  // namespace
}  // namespace weft::test
