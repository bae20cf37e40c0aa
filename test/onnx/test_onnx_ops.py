"""What the node tests leave out: older opsets, rarer attributes, and whole networks."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx_models import assert_close, dumped, load, model, reference
from oracle import normal
from scipy.special import erf, expit, log_softmax, softmax

import tracejit as tj

X = normal(2, 4, 6)
PEAKS = X.reshape(2, 24) == X.reshape(2, 24).max(1, keepdims=True)


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (12, "y = Softmax(x)", softmax(X, (1, 2))),
        (13, "y = Softmax(x)", softmax(X, 2)),
        (7, "y = LogSoftmax<axis = 0>(x)", log_softmax(X)),
        (11, "y = Hardmax(x)", PEAKS.astype(np.float32).reshape(X.shape)),
        (7, "y = Clip<max = 0.5>(x)", X.clip(None, 0.5)),
        (10, "z = Sub(x, x)  i = Div(w, z)  y = Clip<min = 0.0>(i)", np.full_like(X, np.finfo(np.float32).max)),
        (7, "y = Pad<pads = [0, 1, 0, 0, 0, 2], value = 3.0>(x)",
            np.pad(X, [(0, 0), (1, 0), (0, 2)], constant_values=3)),
        (9, "y = Slice<starts = [1], ends = [-1], axes = [2]>(x)", X[..., 1:-1]),
        (11, "z, y = Split<split = [1, 3], axis = 1>(x)", X[:, 1:]),
        (9, "y, i = TopK<k = 2>(x)", -np.sort(-X)[..., :2]),
        (11, "y = ReduceSum<axes = [0, -1], keepdims = 0>(x)", X.sum((0, 2))),
        (11, "u = Unsqueeze<axes = [0, -1]>(x)  y = Squeeze<axes = [0]>(u)", X[..., None]),
        (7, "z, y = Dropout<ratio = 0.9>(x)", np.ones_like(X)),
        (10, "z, y = Dropout<ratio = 0.9>(x)", np.ones(X.shape, bool)),
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0]>(x)", X.repeat(2, 2)),
        (10, "s = Constant<value = float[3] {1, 1, 0.7}>()  y = Resize(x, s)", X[..., [0, 2, 3, 5]]),
        (7, "y = BatchNormalization<spatial = 0, epsilon = 0.0>(x, w, w, w, w)", (X - 4) / 2 * 4 + 4),
        (18, "g = Constant<value = float[2] {0, 0}>()  b = Constant<value = float[2] {1, 2}>()"
             "y = GroupNormalization<num_groups = 2>(x, g, b)", np.float32([1, 1, 2, 2])[:, None] + 0 * X),
    ],
)  # fmt: skip
def test_an_op_means_what_its_opset_says(opset, body, expected):
    assert_close(load(f"(float[2, 4, 6] x) => (y) {{ {body} }}", opset, w=np.full((4, 6), 4, np.float32))(X), expected)


@pytest.mark.parametrize(
    "body",
    [
        'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 3], group = 2>(x, w, b)',
        "y = Conv<pads = [0, 2, 1, 0], dilations = [1, 2], group = 2>(x, w)",
        "y = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 1], output_padding = [1, 0]>(x, w)",
        "y = MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(x)",
        'y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)',
        'y = Resize<mode = "cubic", antialias = 1>(x, "", scales)',
        'y = Resize<mode = "nearest">(x, "", scales)',
        'y = Pad<mode = "reflect">(x, pads)',
    ],
)
def test_one_file_serves_images_of_any_size(body):
    weights = {"w": normal(4, 2, 3, 2), "b": normal(4), "scales": np.float32([1, 1, 0.5, 2]), "pads": [0, 0, 2, 1] * 2}
    proto = model(f"(float[n, 4, h, width] x) => (y) {{ {body} }}", 19, **weights)
    graph = dumped(tj.onnx.load(proto))
    for shape in [(1, 4, 7, 8), (2, 4, 10, 5)]:
        assert_close(graph(normal(*shape)), reference(proto, normal(*shape)))


def test_places_of_maxima_name_them_in_the_whole_batch():
    text = "(float[2, 4, 6] x) => (y, i) { y, i = MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>(x) }"
    peaks, places = load(text)(-abs(X))
    assert_array_equal(-abs(X).ravel()[places], peaks)


def test_a_bidirectional_lstm_stops_at_each_length():
    w, r, x, lengths = normal(2, 12, 4), normal(2, 12, 3), normal(5, 3, 4), np.int32([5, 2, 0])
    text = """(float[t, n, 4] x, int32[n] lengths) => (y, h) {
        y, h = LSTM<direction = "bidirectional", hidden_size = 3, clip = 1.5>(x, w, r, "", lengths) }"""
    y, last = np.zeros((5, 2, 3, 3), np.float32), np.zeros((2, 3, 3), np.float32)
    for side, sample in np.ndindex(2, 3):
        h = c = np.zeros(3, np.float32)
        for t in range(lengths[sample])[:: 1 - 2 * side]:
            i, o, f, g = np.split((w[side] @ x[t, sample] + r[side] @ h).clip(-1.5, 1.5), 4)
            c = expit(f) * c + expit(i) * np.tanh(g)
            y[t, side, sample] = last[side, sample] = h = expit(o) * np.tanh(c)
    assert_close(dumped(load(text, w=w, r=r))(x, lengths), (y, last))


@pytest.mark.parametrize(("name", "unsigned"), [("float16", 4), ("float", 12), ("double", 13)])
def test_bit_cast_keeps_every_number(name, unsigned):
    code, dtype = {"float16": (10, np.float16), "float": (1, np.float32), "double": (11, np.float64)}[name]
    form = np.finfo(dtype)
    special = [0, -0.0, np.inf, form.max, form.tiny, form.smallest_subnormal, np.nextafter(dtype(1024), dtype(0))]
    x = np.concatenate([np.frombuffer(np.random.default_rng(0).bytes(8000), dtype), np.array(special, dtype)])
    x = x[~np.isnan(x)]
    text = f"({name}[n] x) => (bits, y) {{ bits = BitCast<to = {unsigned}>(x)  y = BitCast<to = {code}>(bits) }}"
    assert [each.tobytes() for each in load(text, 26)(x)] == [x.tobytes()] * 2


def test_bitwise_ops_on_all_pairs_of_bytes():
    text = "(int8[256, 1] a, int8[256] b) => (p, q, r) { p = BitwiseAnd(a, b)  q = BitwiseOr(a, b)  r = BitwiseNot(b) }"
    b = np.arange(256).astype(np.int8)
    assert_close(load(text)(b[:, None], b), (b[:, None] & b, b[:, None] | b, ~b), 0)


def test_draws_have_their_distribution_and_are_fresh():
    text = """(float[20000] x) => (u, n, b, d, m) {
        u = RandomUniformLike<low = 2.0, high = 4.0>(x)  n = RandomNormal<shape = [20000], mean = 1.0, scale = 3.0>()
        b = Bernoulli(x)  d = Dropout(x, ratio, training)  m = Multinomial<sample_size = 20000>(logits) }"""
    tj.random.seed(0)
    graph = dumped(load(text, ratio=np.float32(0.75), training=True, logits=np.log(np.float32([[1, 3]]))))
    draws, again = (graph(np.full(20000, 0.25, np.float32)) for _ in range(2))
    moments = [(3, 3**-0.5), (1, 3), (0.25, 0.433), (0.25, 0.433), (0.75, 0.433)]
    for draw, other, (mean, deviation) in zip(draws, again, moments, strict=True):
        assert (draw.mean(), draw.std()) == pytest.approx((mean, deviation), abs=0.04 * deviation)
        assert not np.array_equal(draw, other)


def test_a_seed_repeats_a_sequence_of_draws():
    first, second = (load("() => (y) { y = RandomUniform<shape = [4], seed = 5.0>() }") for _ in range(2))
    draws = [first().tolist() for _ in range(3)]
    assert draws == [second().tolist() for _ in range(3)]
    assert draws[0] != draws[1] != draws[2]


def test_a_quantized_convolutional_network():
    text = """(float[n, 3, 8, 8] x) => (y) {
        xq = QuantizeLinear(x, step, zero)  xd = DequantizeLinear(xq, step, zero)
        wd = DequantizeLinear<axis = 0>(w, steps)  c = Conv<pads = [1, 1, 1, 1]>(xd, wd)
        b = BatchNormalization(c, gain, shift, shift, gain)  r = Relu(b)  s = Add(r, c)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(s)  g = GlobalAveragePool(p)  f = Flatten(g)
        y = Gemm<transB = 1>(f, head) }"""
    weights = {"w": (normal(20, 3, 3, 3) * 30).astype(np.int8), "steps": abs(normal(20)) / 100, "head": normal(5, 20)}
    weights |= {"step": np.float32(1 / 32), "zero": np.uint8(128), "gain": abs(normal(20)) + 1, "shift": normal(20)}
    proto = model(text, 21, **weights)
    assert_close(dumped(tj.onnx.load(proto))(normal(3, 3, 8, 8)), reference(proto, normal(3, 3, 8, 8)), 1e-4)


def test_a_transformer_layer_compiles_once_for_any_length():
    text = """(int64[batch, length] ids, int64[batch, length] mask) => (y) {
        s = Shape(ids)  length = Shape<start = 1>(ids)  places = Slice(positions, zero, length)
        words = Gather(table, ids)  x = Add(words, places)
        split = Concat<axis = 0>(s, two, minus)  p = MatMul(x, w)  r = Reshape(p, split)
        q = Transpose<perm = [0, 2, 1, 3]>(r)  k = Transpose<perm = [0, 2, 3, 1]>(r)
        products = MatMul(q, k)  scaled = Div(products, root)
        wide = Unsqueeze(mask, middle)  seen = Cast<to = 9>(wide)  scores = Where(seen, scaled, low)
        weights = Softmax(scores)  mixed = MatMul(weights, q)  t = Transpose<perm = [0, 2, 1, 3]>(mixed)
        joined = Concat<axis = 0>(s, minus)  a = Reshape(t, joined)  g = Gelu(a)  sum = Add(g, x)
        y = LayerNormalization(sum, gain) }"""
    table, positions, w, gain = normal(50, 16), normal(100, 16), normal(16, 16) / 4, normal(16)
    numbers = {"zero": [0], "two": [2], "minus": [-1], "middle": [1, 2], "root": np.float32(3), "low": np.float32(-1e9)}
    imported = load(text, 20, table=table, positions=positions, w=w, gain=gain, **numbers)
    for batch, length in [(1, 7), (3, 100), (2, 1)]:
        ids = np.random.default_rng(0).integers(0, 50, (batch, length))
        mask = np.int64(np.arange(length) <= ids[:, :1])
        x = table[ids] + positions[:length]
        q = (x @ w).reshape(batch, length, 2, 8).swapaxes(1, 2)
        weights = softmax(np.where(mask[:, None, None], q @ q.swapaxes(2, 3) / 3, -1e9), -1)
        a = (weights @ q).swapaxes(1, 2).reshape(x.shape)
        total = x + a * (1 + erf(a / math.sqrt(2))) / 2
        expected = (total - total.mean(-1, keepdims=True)) / np.sqrt(total.var(-1, keepdims=True) + 1e-5) * gain
        assert_close(imported(ids, mask), expected, 1e-4)
    assert (imported.stats.compiles, imported.stats.body_runs) == (1, 1)
    assert "bind_size" not in imported.ir("traced")
    assert "tj.attend" in imported.ir()


@pytest.mark.parametrize("call", ["<is_causal = 1>(q, k, k)", "(q, k, k, mask)", "<softcap = 2.0>(q, k, k, bias)"])
def test_attention_keeps_no_scores(call):
    ports = "float[1, 4, 200, 16] q, float[1, 2, 200, 16] k, bool[200, 200] mask, float[200, 200] bias"
    proto = model(f"({ports}) => (y) {{ y = Attention{call} }}", 23)
    inputs = normal(1, 4, 200, 16), normal(1, 2, 200, 16), normal(200, 200) > 2.5, normal(200, 200)
    imported = tj.onnx.load(proto)
    assert_close(imported(*inputs), reference(proto, *inputs))
    assert imported.stats.arena_bytes < 200 * 200 * 4


def test_powers_of_integers_are_exact():
    powers = load("(int64[3] b, int32[3] e) => (y) { y = Pow(b, e)}")([94906267, 2, -1], [2, -1, -3])
    assert powers.tolist() == [94906267**2, 0, -1]


@pytest.mark.parametrize("width", ["720", "n"])
@pytest.mark.parametrize(("scale", "wanted"), [(0.65, 467), (1.3, 935), (0.7, 504), (1.5, 1080)])
def test_a_resized_axis_has_the_size_of_the_float32_product(width, scale, wanted):
    graph = dumped(load(f'(float[{width}] x) => (y) {{ y = Resize(x, "", s) }}', s=np.float32([scale])))
    assert graph(normal(720)).shape == (wanted,)


def test_half_intermediates_do_not_overflow():
    both = load("(float16[1, 1] a, float16[1, 1] b) => (y, z) { y = Gemm<alpha = 0.125>(a, a)  z = Mean(b, b) }")
    assert [each.item() for each in both(np.float16([[400]]), np.float16([[6e4]]))] == [2e4, 6e4]
