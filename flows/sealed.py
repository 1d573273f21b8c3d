"""Passing large values to and from tasks."""

from typing import Generic, TypeVar

T = TypeVar("T")


class Sealed(Generic[T]):
    """Prefect walks through every dataclass and container that a task takes or returns; this it leaves alone."""

    def __init__(self, value: T) -> None:
        self.value = value
