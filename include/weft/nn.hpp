// Neural networks: layers, convolutions, attention, recurrences and training. Equations, shapes and parameters' names
// are PyTorch's.
#pragma once

#include <weft/nn/activations.hpp>
#include <weft/nn/attention.hpp>
#include <weft/nn/containers.hpp>
#include <weft/nn/convolution.hpp>
#include <weft/nn/init.hpp>
#include <weft/nn/layer.hpp>
#include <weft/nn/layers.hpp>
#include <weft/nn/losses.hpp>
#include <weft/nn/normalization.hpp>
#include <weft/nn/optimizers.hpp>
#include <weft/nn/pooling.hpp>
#include <weft/nn/recurrent.hpp>
#include <weft/nn/training.hpp>
#include <weft/weft.hpp>
