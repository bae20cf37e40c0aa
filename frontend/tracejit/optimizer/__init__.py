"""Optimizers, learning-rate schedulers and gradient clipping."""

from tracejit.optimizer.adadelta import Adadelta
from tracejit.optimizer.adagrad import Adagrad
from tracejit.optimizer.adam import Adam
from tracejit.optimizer.adamw import AdamW
from tracejit.optimizer.clip_grad import clip_grad_norm, clip_grad_value
from tracejit.optimizer.lamb import LAMB
from tracejit.optimizer.lr_scheduler import CosineAnnealingLR, ExponentialLR, LambdaLR, LRScheduler, StepLR, WarmupLR
from tracejit.optimizer.multi_step_lr import MultiStepLR
from tracejit.optimizer.optimizer import Optimizer
from tracejit.optimizer.sgd import SGD

__all__ = [
    "LAMB",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "MultiStepLR",
    "Optimizer",
    "StepLR",
    "WarmupLR",
    "clip_grad_norm",
    "clip_grad_value",
]
