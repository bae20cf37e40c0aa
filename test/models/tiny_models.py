"""Writes small checkpoints with random weights. test/torch compares the architectures with transformers."""

import json

import numpy as np
from safetensors.numpy import save_file

WORDS, WIDTH, INNER, END = 24, 64, 128, 2


def _layers(shapes, has_bias=True):
    weights = {f"{name}.weight": shape for name, shape in shapes.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in shapes.items() if has_bias}


def _gpt2(positions):
    config = {"n_embd": WIDTH, "n_head": 4, "n_layer": 1, "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new"}
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (positions, WIDTH)}
    matrices = {"attn.c_attn": (WIDTH, 3 * WIDTH), "attn.c_proj": (WIDTH, WIDTH)}
    for name, shape in (matrices | {"mlp.c_fc": (WIDTH, INNER), "mlp.c_proj": (INNER, WIDTH)}).items():
        shapes |= {f"h.0.{name}.weight": shape, f"h.0.{name}.bias": shape[1:]}
    return config, shapes | _layers(dict.fromkeys(["h.0.ln_1", "h.0.ln_2", "ln_f"], (WIDTH,)))


def _llama():
    config = {"hidden_size": WIDTH, "num_attention_heads": 4, "num_hidden_layers": 1}
    layer = {f"self_attn.{part}_proj": (WIDTH // (1 + (part in "kv")), WIDTH) for part in "qkvo"}
    layer |= {"mlp.gate_proj": (INNER, WIDTH), "mlp.up_proj": (INNER, WIDTH), "mlp.down_proj": (WIDTH, INNER)}
    layer |= dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (WIDTH,))
    shapes = {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    shapes |= {"model.embed_tokens": (WORDS, WIDTH), "model.norm": (WIDTH,), "lm_head": (WORDS, WIDTH)}
    return config | {"rms_norm_eps": 1e-5, "hidden_act": "silu"}, _layers(shapes, has_bias=False)


def _t5():
    config = {"d_model": WIDTH, "d_kv": 16, "num_layers": 1, "layer_norm_epsilon": 1e-6, "decoder_start_token_id": 0}
    shapes = {"shared": (WORDS, WIDTH), "lm_head": (WORDS, WIDTH)}
    for stack, kinds in {"encoder": ["Self"], "decoder": ["Self", "EncDec"]}.items():
        layer = {f"{n}.{kind}Attention.{part}": (WIDTH, WIDTH) for n, kind in enumerate(kinds) for part in "qkvo"}
        layer |= {f"{n}.layer_norm": (WIDTH,) for n in range(len(kinds) + 1)}
        layer |= {f"{len(kinds)}.DenseReluDense.{part}": (WIDTH, WIDTH) for part in ("wi", "wo")}
        layer["0.SelfAttention.relative_attention_bias"] = (8, 4)
        shapes |= {f"{stack}.block.0.layer.{name}": shape for name, shape in layer.items()}
        shapes[f"{stack}.final_layer_norm"] = (WIDTH,)
    return config, _layers(shapes, has_bias=False)


def _bert():
    config = {"hidden_size": WIDTH, "num_attention_heads": 4, "num_hidden_layers": 1}
    layer = {f"attention.{part}": (WIDTH, WIDTH) for part in ("self.query", "self.key", "self.value", "output.dense")}
    layer |= {"intermediate.dense": (INNER, WIDTH), "output.dense": (WIDTH, INNER)}
    layer |= dict.fromkeys(["attention.output.LayerNorm", "output.LayerNorm"], (WIDTH,))
    shapes = _layers({f"encoder.layer.0.{name}": shape for name, shape in layer.items()})
    shapes |= _layers({"embeddings.LayerNorm": (WIDTH,), "pooler.dense": (WIDTH, WIDTH)})
    sizes = {"word": WORDS, "position": 40, "token_type": 2}
    shapes |= {f"embeddings.{name}_embeddings.weight": (size, WIDTH) for name, size in sizes.items()}
    return config | {"layer_norm_eps": 1e-12, "hidden_act": "gelu"}, shapes


def write(folder, kind, **changes):
    config, shapes = {"gpt2": lambda: _gpt2(changes.get("n_positions", 40)), "llama": _llama, "t5": _t5, "bert": _bert}[
        kind
    ]()
    rng, arrays = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        is_gain = len(shape) == 1 and name.endswith("weight")
        arrays[name] = (is_gain + 0.15 * rng.standard_normal(shape)).astype(np.float32)
    folder.mkdir(exist_ok=True)
    save_file(arrays, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | {"model_type": kind} | changes))
    return folder


def tokens(*shape):
    return np.random.default_rng(shape).integers(END + 1, WORDS, shape, np.int32)
