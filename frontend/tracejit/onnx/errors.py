"""Why a model is refused."""


class ModelError(ValueError):
    """The model is damaged, or breaks a rule of ONNX."""


class UnsupportedError(NotImplementedError):
    """The model is valid, but uses something that tracejit lacks."""
