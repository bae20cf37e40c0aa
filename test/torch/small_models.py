"""Small models of well-known architectures, with random weights. Each function gives a model and its arguments."""

import torch
import transformers

ENCODER = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
TWO_STACKS = {
    "d_model": 32,
    **{
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 48))
    },
}


def images(size):
    return {"pixel_values": torch.randn(2, 3, size, size)}


def text(length):
    """The second row ends in padding."""
    mask = torch.arange(length) < torch.tensor([[length], [length - 5]])
    return {"input_ids": torch.randint(3, 100, (2, length)), "attention_mask": mask.long()}


def resnet_config(**options):
    return transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], **options)


def resnet():
    return transformers.ResNetModel(resnet_config()), images(32)


def vit():
    return transformers.ViTModel(transformers.ViTConfig(image_size=16, patch_size=4, **ENCODER)), images(16)


def bert():
    return transformers.BertModel(transformers.BertConfig(vocab_size=100, **ENCODER)), text(12)


def detr():
    config = transformers.DetrConfig(
        backbone_config=resnet_config(out_features=["stage2"]), num_queries=5, **TWO_STACKS
    )
    mask = torch.arange(32) < torch.tensor([32, 20])[:, None, None].expand(2, 32, 1)
    return transformers.DetrForObjectDetection(config), images(32) | {"pixel_mask": mask.long()}


def whisper_encoder():
    config = transformers.WhisperConfig(num_mel_bins=8, max_source_positions=10, **TWO_STACKS)
    return transformers.WhisperModel(config).encoder, {"input_features": torch.randn(2, 8, 20)}


def swin():
    """The second block's windows are shifted."""
    config = transformers.SwinConfig(
        image_size=16, patch_size=2, embed_dim=16, depths=[2, 1], num_heads=[2, 2], window_size=4
    )
    return transformers.SwinModel(config), images(16)


def deberta():
    config = transformers.DebertaV2Config(
        vocab_size=100, relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"], **ENCODER
    )
    return transformers.DebertaV2Model(config), text(12)


def xlnet():
    config = transformers.XLNetConfig(vocab_size=100, d_model=32, n_layer=1, n_head=2, d_inner=48, use_mems_eval=False)
    inputs = text(12)
    return transformers.XLNetModel(config), inputs | {"token_type_ids": inputs["input_ids"] % 2}


def longformer():
    config = transformers.LongformerConfig(vocab_size=100, attention_window=8, **ENCODER)
    return transformers.LongformerModel(config), text(24)


SMALL_MODELS = {
    each.__name__: each for each in (resnet, vit, bert, detr, whisper_encoder, swin, deberta, xlnet, longformer)
}


def build(name):
    """The weights are of a size at which every layer matters; as initialized, attention is nearly uniform."""
    torch.manual_seed(0)
    model, inputs = SMALL_MODELS[name]()
    with torch.no_grad():
        for key, weight in model.state_dict().items():
            if weight.is_floating_point():
                is_scale = weight.ndim == 1 and key.endswith(("weight", "running_var"))
                weight.uniform_(0.5, 1.5) if is_scale else weight.normal_(0, 0.2)
    return model.eval(), inputs


def with_global_tokens(longformer, inputs):
    """The model keeps their count in a tensor and compares that with a size, which Dynamo cannot trace for any back
    end. So it is made an int."""
    attention = longformer.encoder.layer[0].attention.self
    find = attention._get_global_attn_indices

    def find_with_int(mask):
        count, *places = find(mask)
        return int(count), *places

    attention._get_global_attn_indices = find_with_int
    is_global = torch.zeros_like(inputs["input_ids"])
    is_global[:, 0] = is_global[0, 9] = 1
    return longformer, inputs | {"global_attention_mask": is_global}
