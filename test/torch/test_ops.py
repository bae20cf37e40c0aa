"""Each lowering against PyTorch's own kernel: values, dtypes and strides."""

import math

import pytest
import torch
import torch.nn.functional as N
from comparing import compiled
from torch.utils._pytree import tree_leaves

inf, nan = math.inf, math.nan


def floats(*shape):
    return torch.randn(shape)


def integers(*shape, low=-9, high=10, dtype=torch.int64):
    return torch.randint(low, high, shape, dtype=dtype)


def special():
    return torch.tensor([0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1, -1, 7, -30, inf, -inf, nan])


def each(names, *arguments, space=torch):
    return [getattr(space, name)(*arguments) for name in names.split()]


def assigned(x, *pairs):
    results = [x.clone() for _ in pairs]
    for result, (key, value) in zip(results, pairs, strict=True):
        result[key] = value
    return results


def sparse_mask():
    """One query may look nowhere."""
    return (floats(2, 1, 5, 7) > 0).index_fill(2, torch.tensor(3), False)


attend = N.scaled_dot_product_attention

# A function of several results, and one that makes its arguments.
CASES = {
    "functions": (
        lambda x: each(
            """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp exp2 expm1 floor isfinite isinf isnan log
            log10 log1p log2 neg reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc""",
            x,
        ),
        lambda: [special()],
    ),
    "functions of integers": (
        lambda n: each("abs bitwise_not ceil exp floor logical_not neg relu round sigmoid sign sqrt", n),
        lambda: [integers(20)],
    ),
    "activations": (
        lambda x: [
            *each(
                "celu elu gelu hardsigmoid hardswish hardtanh leaky_relu mish relu relu6 selu silu softplus", x, space=N
            ),
            N.gelu(x, approximate="tanh"),
            N.leaky_relu(x, 0.3),
            N.prelu(x, x[0]),
        ],
        lambda: [floats(4, 9) * 4],
    ),
    "pairs": (
        lambda x: each(
            "add atan2 copysign div eq fmax fmin ge gt hypot le logaddexp lt maximum minimum mul ne sub", x[:, None], x
        ),
        lambda: [special()],
    ),
    "a quotient of one tensor": (lambda x: x / x, lambda: [special()]),
    "powers": (
        lambda x, n: [x**2, x**3, x**0.5, x**-0.5, x**-1, x**1.7, 2**x, x**n, n**2, n**0.5],
        lambda: [floats(20), integers(20, low=-3, high=4)],
    ),
    "division": (
        lambda x, y, m, n: [
            result
            for a, b in ((x, y), (m, n), (m, -3), (x, 0.75))
            for result in (a / b, a // b, a % b, torch.fmod(a, b), torch.div(a, b, rounding_mode="trunc"))
        ],
        lambda: [floats(30) * 5, floats(30), integers(30), integers(30) * 2 + 1],
    ),
    "promotion": (
        lambda n, u, h, d: [n + 0.5, n + u, u + 200, u - 1, u + -1, u * h, h + d, h + d[0], n > 0.5, u > n, 3 - n],
        lambda: [integers(9), integers(9, low=0, high=256, dtype=torch.uint8), floats(9).half(), floats(9).double()],
    ),
    "bits": (
        lambda p, q, m, n: [
            *(p & q, p | q, p ^ q, ~p, p + q, p * q, m & n, m | q, m ^ n, m & 6, m << 2, m >> 1),
            *each("logical_and logical_or logical_xor", m, q),
        ],
        lambda: [floats(20) > 0, floats(20) > 0, integers(20), integers(20)],
    ),
    "choices": (
        lambda x, n: [
            *(x.clamp(-1, 2), x.clamp(max=0), x.clamp(2, 1), x.clamp(min=n), n.clamp(0.5), torch.add(x, n, alpha=2)),
            *(torch.where(n > 0, x, n), torch.where(n > 0, 1, 0.5), x.masked_fill(n > 0, -inf), x.nan_to_num()),
        ],
        lambda: [special(), integers(14)],
    ),
    "casts": (
        lambda x: [x.long(), x.to(torch.int8), x.bool(), x.half().float(), x.bfloat16(), x.double(), (x > 0).float()],
        lambda: [floats(20) * 9],
    ),
    "creation": (
        lambda x: [
            *(
                torch.arange(7),
                torch.arange(9, -3, -4),
                torch.arange(0, 1, 0.3),
                torch.linspace(-1, 2, 7),
                torch.eye(3),
            ),
            *(torch.full((2, 3), 2**40), x.new_ones(2), torch.zeros_like(x.T), torch.tensor([1.0, 2, 3]) + x),
        ],
        lambda: [floats(2, 3)],
    ),
    "views": (
        lambda x: [
            view * 2
            for view in (
                *(
                    x.permute(2, 0, 1),
                    x.reshape(-1, 3),
                    x.mT.reshape(-1),
                    x[1, -2:, ::2],
                    x[:, 7:],
                    x[:, None].squeeze(),
                ),
                *(x.diagonal_scatter(-x.diagonal(1, 2, 1), 1, 2, 1), x.diagonal_scatter(-x.diagonal(-1), -1)),
                *(x[:1].expand(3, -1, -1), x.flip(0, -1), x.diagonal(1, 2, 1), x.unfold(2, 3, 2), *x.split([1, 3], 1)),
                *(*x.chunk(2, -1), *x.unbind(), (x + 1).mT[1].as_strided((3, 4), (6, 2))),
            )
        ],
        lambda: [floats(2, 4, 6)],
    ),
    "joining": (
        lambda x, n: [
            *(
                torch.cat([x, n, torch.empty(0)], -1),
                torch.stack([x, x], 1),
                x.repeat(2, 1, 2),
                x.roll((1, -2), (0, 1)),
            ),
            *(x.roll(3), x.repeat_interleave(2, 1), x.tril(1), N.pad(x, (1, 2, -1, 3), value=5), N.pad(n, (-1, -1))),
            *(N.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")),
        ],
        lambda: [floats(3, 4), integers(3, 2)],
    ),
    "reading": (
        lambda x, i: [
            *(
                x[i - 4],
                x[:, i],
                x[i[0], :, i[1]],
                x.gather(1, i[None]),
                x.index_select(-1, i[0]),
                N.embedding(i, x[0]),
            ),
            N.one_hot(i, 5),
        ],
        lambda: [floats(4, 5, 6), integers(2, 3, low=0, high=4)],
    ),
    "writing": (
        lambda x, i: [
            *assigned(x, (1, 5.0), ((..., slice(1, None, 2)), x[:, :3]), (x > 0, 0.0), ((slice(None), i[0]), x[:, :1])),
            *(x.index_put((i,), x[0], accumulate=True), x.index_add(1, i[0], x[:, :3]), x.scatter(1, i, 2.0)),
            *(x.scatter_add(0, i, x), x.scatter_reduce(1, i, x * 2, "amax"), (x > 0).scatter_add(0, i, x < 0)),
        ],
        lambda: [floats(4, 6), integers(2, 3, low=0, high=4)],
    ),
    "reductions": (
        lambda x, n: [
            *each("all amax any argmax argmin max mean min prod std sum var", x),
            *each("amin argmax cumprod cumsum logsumexp max mean min prod sum var_mean", x, 1),
            *(x.sum((0, 2), keepdim=True), x.var(-1, correction=0), x.norm(dim=1), (x > 0).sum(0), (x > 1).any(-1)),
            *(n.sum(), n.cumsum(0), x.sum(dtype=torch.float64), x[0, 0, 0].sum(0), x[:, :0].sum(1)),
        ],
        lambda: [floats(3, 4, 5), integers(300, low=100, high=127, dtype=torch.int8)],
    ),
    "sorting": (
        lambda x, n: [x.sort(0), x.topk(3), x.topk(2, 0, largest=False), n.sort(stable=True, descending=True)],
        lambda: [floats(5, 9), integers(40)],
    ),
    "normalization": (
        lambda x, w: [
            *(x.softmax(1), x.log_softmax(-1), x[:0].softmax(0), N.layer_norm(x, (6,), w, w), N.layer_norm(x, (5, 6))),
            *(N.group_norm(x, 2, w, w), N.instance_norm(x), N.batch_norm(x, w, w.abs(), w, w), N.rms_norm(x, (6,), w)),
            torch.native_layer_norm(x, (6,), None, None, 0.1),
        ],
        lambda: [floats(2, 6, 5, 6), floats(6)],
    ),
    "products": (
        lambda x, w, n: [
            *(x @ w, x @ x.mT, x[0] @ x.mT, x @ w[:, 0], N.linear(x, w.T, w[0]), torch.einsum("bhid,bhjd->bij", x, x)),
            torch.addmm(w, w @ w.T, w, beta=0.5, alpha=2),
            torch.addmm(w * nan, w @ w.T, w, beta=0),
            x.reshape(6, 4, 5) @ x.reshape(3, 2, 5, 4).reshape(6, 5, 4),
            *([n @ n] if n.is_cpu else []),
        ],
        lambda: [floats(2, 3, 4, 5), floats(5, 7), integers(3, 3)],
    ),
    "attention": (
        lambda q, k, mask: [
            *(attend(q, k, k), attend(q, k, k, mask), attend(q, k, k, mask * 2.0, scale=0.1)),
            *(attend(q, k, k, is_causal=True), attend(q, k[:, :2], k[:, 2:], enable_gqa=True)),
            attend(q[0], k[0], k[0, ..., :3], mask[0]),
        ],
        lambda: [floats(2, 4, 5, 8), floats(2, 4, 7, 8), sparse_mask()],
    ),
    "convolution": (
        lambda x, w: [
            N.conv2d(x, w[:, :2], w[:, 0, 0, 0], (2, 1), (1, 2), (1, 2), 2),
            N.conv2d(x, w[:, :1], padding="same", groups=4),
            N.conv1d(x[:, :, 0], w[:, :, 0], stride=2),
            N.conv3d(x[:, None], w[:, None, :2], padding=1),
            N.conv_transpose2d(x, w[:, :2], w[:, 0, 0, 0], 2, (1, 0), (1, 1), 2),
        ],
        lambda: [floats(2, 4, 7, 8), floats(4, 4, 3, 3)],
    ),
    "pooling": (
        lambda x: [
            *(N.max_pool2d(x, 3, 2, 1), N.max_pool2d(x, 2, 3, 1, ceil_mode=True), N.max_pool1d(x[0], 2, dilation=2)),
            *(N.max_pool3d(x, 2), N.avg_pool3d(x, 2), N.avg_pool2d(x, 3, 2, 1, divisor_override=2)),
            *(N.avg_pool2d(x, 3, 2, 1, True, counts_margin) for counts_margin in (False, True)),
            *(N.adaptive_avg_pool2d(x, size) for size in (1, (3, 5), (1, 4), (9, 2), (0, 2))),
        ],
        lambda: [floats(2, 3, 7, 8)],
    ),
    "resizing": (
        lambda x: [
            *(N.interpolate(x, (7, 3), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")),
            N.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
            N.pixel_shuffle(x, 2),
        ],
        lambda: [floats(1, 4, 4, 5)],
    ),
}


def strides(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1 and tensor.numel()]


@pytest.mark.parametrize("name", CASES)
def test_ops_match(name, device):
    function, make = CASES[name]
    arguments = [argument.to(device) for argument in make()]
    ours, backend = compiled(function, fullgraph=True)
    with torch.device(device):
        actual, expected = tree_leaves(ours(*arguments)), tree_leaves(function(*arguments))
    torch.testing.assert_close(actual, expected, equal_nan=True)
    assert list(map(strides, actual)) == list(map(strides, expected))
    assert (backend.fallbacks, len(backend.functions)) == ([], 1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_are_rounded_once_in_each_op(dtype):
    def function(x, w):
        return x * 0.1, x.sum(0), x.mean(), N.gelu(x), x.softmax(0), N.layer_norm(x, (8,), w, w), x @ w

    x, w = floats(300, 8).to(dtype), floats(8).to(dtype)
    expected = [result.to(dtype) for result in function(x.double(), w.double())]
    torch.testing.assert_close(list(compiled(function)[0](x, w)), expected)


def test_the_attention_kernels_of_gpus():
    """Tracing them needs no GPU."""

    def function(q, k, bias):
        return (
            torch.ops.aten._scaled_dot_product_flash_attention(q, k, k, 0.0, True, scale=0.2)[0],
            torch.ops.aten._scaled_dot_product_efficient_attention(q, k, k, bias, False)[0],
            torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, k, bias, False)[0],
        )

    q, k, bias = floats(3, 1, 2, 8, 8)
    expected = attend(q, k, k, is_causal=True, scale=0.2), attend(q, k, k, bias), attend(q, k, k, bias)
    torch.testing.assert_close(compiled(function, fullgraph=True)[0](q, k, bias), expected)


@pytest.mark.parametrize(
    "options, masks",
    [
        ({}, {}),
        ({"activation": "gelu"}, {"src_key_padding_mask": torch.arange(5) > torch.tensor([[2], [4]])}),
        ({"norm_first": True}, {"src_mask": torch.ones(5, 5).triu(1) > 0}),
    ],
)
def test_the_fast_path_of_an_encoder_layer(options, masks):
    layer, x = torch.nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, **options).eval(), floats(2, 5, 8)
    for weight in layer.parameters():
        weight.normal_(0, 0.5)
    ours, backend = compiled(layer, fullgraph=True)
    torch.testing.assert_close(ours(x, **masks), layer(x, **masks))
    assert backend.fallbacks == []


def test_sizes_that_depend_on_data():
    def function(x):
        places = (x > 0).nonzero()
        return places, x[x > 0].sum() / places.shape[0]

    ours, backend = compiled(function, fullgraph=True)
    for x in (floats(4, 5), floats(4, 5) + 1):
        torch.testing.assert_close(ours(x), function(x))
    assert backend.fallbacks == []


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i * 5],
        lambda x, i: N.embedding(i, x),
        lambda x, i: x.gather(0, i[None]),
        lambda x, i: x.index_select(0, i),
    ],
)
def test_an_index_out_of_range_raises(function):
    with pytest.raises(IndexError):
        compiled(function)[0](floats(4, 3), torch.tensor([0, -1]))


def test_integer_division_by_zero_raises():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda a, b: a // b)[0](torch.tensor([1, 2]), torch.tensor([1, 0]))
