"""Tables of vectors."""

from typing import Any, Self

from tracejit import functional as F
from tracejit._tensor import Parameter, Tensor
from tracejit.module import init
from tracejit.module.module import Module, new_parameter


class Embedding(Module):
    """The weight starts standard normal. `padding_idx`, `max_norm` and `norm_type` must be None."""

    _shown = ("num_embeddings", "embedding_dim")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: None = None,
        max_norm: None = None,
        norm_type: None = None,
        initial_weight: Any = None,
        freeze: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if (padding_idx, max_norm, norm_type) != (None, None, None):
            raise ValueError("Embedding: padding_idx, max_norm and norm_type must be None")
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.freeze = freeze
        self.weight = (
            new_parameter(num_embeddings, embedding_dim) if initial_weight is None else Parameter(initial_weight)
        )
        if self.weight.shape != (num_embeddings, embedding_dim):
            raise ValueError(
                f"Embedding: the weight must be {(num_embeddings, embedding_dim)}, not {self.weight.shape}"
            )
        if initial_weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Any,
        freeze: bool = True,
        padding_idx: None = None,
        max_norm: None = None,
        norm_type: None = None,
    ) -> Self:
        """A layer whose table is the matrix `embeddings`."""
        if len(embeddings.shape) != 2:
            raise ValueError(f"Embedding: the weight must be a matrix, not {embeddings.shape}")
        count, width = embeddings.shape
        return cls(count, width, padding_idx, max_norm, norm_type, embeddings, freeze)

    def reset_parameters(self) -> None:
        """Draws the table from the standard normal distribution."""
        init.normal_(self.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return F.embedding(inputs, self.weight.detach() if self.freeze else self.weight)
