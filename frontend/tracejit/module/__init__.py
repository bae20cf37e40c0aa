"""Layers, with MegEngine's names, weight layouts and first values."""

from tracejit.module import init
from tracejit.module.activation import GELU, LeakyReLU, PReLU, ReLU, Sigmoid, SiLU, Softmax
from tracejit.module.adaptive_pooling import AdaptiveAvgPool2d, AdaptiveMaxPool2d
from tracejit.module.batchnorm import BatchNorm1d, BatchNorm2d, SyncBatchNorm
from tracejit.module.concat import Concat
from tracejit.module.conv import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvRelu2d,
    ConvTranspose2d,
    ConvTranspose3d,
    DeformableConv2d,
    LocalConv2d,
)
from tracejit.module.conv_bn import ConvBn2d, ConvBnRelu2d
from tracejit.module.dropout import Dropout
from tracejit.module.elemwise import Elemwise
from tracejit.module.embedding import Embedding
from tracejit.module.identity import Identity
from tracejit.module.linear import Linear, LinearRelu
from tracejit.module.lrn import LocalResponseNorm
from tracejit.module.module import Module
from tracejit.module.multiheadattn import MultiHeadAttention
from tracejit.module.normalization import GroupNorm, InstanceNorm, LayerNorm
from tracejit.module.padding import Pad
from tracejit.module.pixel_shuffle import PixelShuffle
from tracejit.module.pooling import AvgPool2d, MaxPool2d
from tracejit.module.quant_dequant import DequantStub, QuantStub
from tracejit.module.rnn import LSTM, RNN, LSTMCell, RNNCell
from tracejit.module.sequential import Sequential
from tracejit.module.sliding_window import SlidingWindow

__all__ = [
    "GELU",
    "LSTM",
    "RNN",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool2d",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Concat",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvBn2d",
    "ConvBnRelu2d",
    "ConvRelu2d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "DeformableConv2d",
    "DequantStub",
    "Dropout",
    "Elemwise",
    "Embedding",
    "GroupNorm",
    "Identity",
    "InstanceNorm",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LinearRelu",
    "LocalConv2d",
    "LocalResponseNorm",
    "MaxPool2d",
    "Module",
    "MultiHeadAttention",
    "PReLU",
    "Pad",
    "PixelShuffle",
    "QuantStub",
    "RNNCell",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "SlidingWindow",
    "Softmax",
    "SyncBatchNorm",
    "init",
]
