"""Transformers from Hugging Face checkpoints, written over the public ops. See docs/generation.md."""

from tracejit.models.bert import Bert
from tracejit.models.experts import MixtureOfExperts
from tracejit.models.generation import Generated, Scored, TextGenerator
from tracejit.models.gpt2 import GPT2
from tracejit.models.layers import Output
from tracejit.models.llama import Llama
from tracejit.models.loading import load
from tracejit.models.t5 import T5, T5Encoder
from tracejit.models.vit import ViT
from tracejit.models.windows import window_attention

__all__ = [
    "GPT2",
    "T5",
    "Bert",
    "Generated",
    "Llama",
    "MixtureOfExperts",
    "Output",
    "Scored",
    "T5Encoder",
    "TextGenerator",
    "ViT",
    "load",
    "window_attention",
]
