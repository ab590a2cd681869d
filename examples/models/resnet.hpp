// ResNet-18, with the names of torchvision and timm: He, Zhang, Ren and Sun, "Deep residual learning for image
// recognition" (2016).
#pragma once

#include <weft/nn.hpp>

namespace resnet {

using namespace weft;

inline nn::Layer conv(int in, int out, int window, int stride) {
  return nn::conv(in, out, {window, window}, {.stride = {stride}, .padding = {window / 2}, .bias = false});
}

/// One that doubles the channels halves the image.
inline nn::Layer block(int in, int out) {
  const nn::Layer relu = nn::activation(nn::relu);
  const nn::Layer branch = nn::named_chain({{"conv1", conv(in, out, 3, out / in)},
                                            {"bn1", nn::batch_norm(out)},
                                            {"relu", relu},
                                            {"conv2", conv(out, out, 3, 1)},
                                            {"bn2", nn::batch_norm(out)}});
  const nn::Layer shortcut = in == out ? nn::chain({}) : nn::chain({conv(in, out, 1, 2), nn::batch_norm(out)});
  return nn::Layer({.description = "block",
                    .children = {{"", branch}, {"downsample", shortcut}},
                    .forward = [](nn::Context& context, const Array& x) {
                      return nn::relu(context.apply(0, x) + context.apply(1, x));
                    }});
}

/// From [batch, 3, height, width] to the logits of ImageNet's 1000 classes.
inline nn::Layer model() {
  const auto stage = [](int in, int out) { return nn::chain({block(in, out), block(out, out)}); };
  return nn::named_chain({{"conv1", conv(3, 64, 7, 2)},
                          {"bn1", nn::batch_norm(64)},
                          {"relu", nn::activation(nn::relu)},
                          {"maxpool", nn::max_pool({3, 3}, {.stride = {2}, .padding = {1}})},
                          {"layer1", stage(64, 64)},
                          {"layer2", stage(64, 128)},
                          {"layer3", stage(128, 256)},
                          {"layer4", stage(256, 512)},
                          {"avgpool", nn::adaptive_mean_pool({1, 1})},
                          {"flatten", nn::flatten()},
                          {"fc", nn::dense(512, 1000)}});
}

}  // namespace resnet
