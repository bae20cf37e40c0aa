"""Decides when a traced function's Python body may be skipped. docs/tracing.md gives the rules."""

from tracejit._guards.judge import Judge, Trial, describe_change

__all__ = ["Judge", "Trial", "describe_change"]
