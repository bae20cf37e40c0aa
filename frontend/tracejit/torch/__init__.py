"""Runs PyTorch models: a back end for `torch.compile`, and `export` for graph files. See docs/importing.md."""

import torch

from tracejit.torch.compiling import Backend, backend
from tracejit.torch.exporting import Exported, export

__all__ = ["Backend", "Exported", "backend", "export"]

# An installed package has an entry point of this name. A build tree has none.
if "tracejit" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, "tracejit")
