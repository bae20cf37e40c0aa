"""Layers in a row."""

from collections.abc import Iterator, Mapping
from typing import Any

from tracejit.module.module import Module


class Sequential(Module):
    """Takes modules, which are then called "0", "1" and so on, or one dict of them. Each is also an attribute."""

    def __init__(self, *args: Any, name: str | None = None) -> None:
        super().__init__(name)
        self._layers: dict[str, Module] = {}
        for key, layer in args[0].items() if len(args) == 1 and isinstance(args[0], dict) else enumerate(args):
            if not callable(layer):
                raise TypeError(f"Sequential takes modules one by one, not a {type(layer).__name__}")
            self._layers[str(key)] = layer
            setattr(self, str(key), layer)

    @property
    def layer_keys(self) -> list[str]:
        """The layers' names, in order."""
        return list(self._layers)

    @property
    def layer_values(self) -> list[Module]:
        """The layers, in order."""
        return list(self._layers.values())

    # `forward` could use getattr, but guards would then have to cover every attribute of all that a call reaches.
    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in vars(self).get("_layers", ()):
            self._layers[name] = value

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._layers.pop(name, None)

    def _attributes(self) -> Mapping[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_layers"}

    def __getitem__(self, idx: int | slice) -> Module:
        return Sequential(dict(list(self._layers.items())[idx])) if isinstance(idx, slice) else self.layer_values[idx]

    def __setitem__(self, idx: int, module: Module) -> None:
        setattr(self, self.layer_keys[idx], module)

    def __delitem__(self, idx: int | slice) -> None:
        for key in self.layer_keys[idx] if isinstance(idx, slice) else [self.layer_keys[idx]]:
            delattr(self, key)

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers.values())

    def forward(self, inp: Any) -> Any:
        for layer in self._layers.values():
            inp = layer(inp)
        return inp
