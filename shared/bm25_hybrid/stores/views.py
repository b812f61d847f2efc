"""Stand-ins for a user's object, which let a framework's code make our calls and change nothing."""

import copy
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def view_of(owner: T, /, **attributes: Any) -> T:
    """A shallow copy with other attributes, which closes nothing of the owner's when it goes."""
    cls: Any = type(owner)
    if hasattr(cls, "__pydantic_fields_set__"):
        view = copy.copy(owner)
    else:
        view = object.__new__(_without_finalizer(cls) if hasattr(cls, "__del__") else cls)
    vars(view).update(vars(owner))
    private = getattr(view, "__pydantic_private__", None) or {}
    for name, value in attributes.items():
        (private if name in private else vars(view))[name] = value
    return view


@cache
def _without_finalizer(cls: type) -> type:
    return type(cls.__name__, (cls,), {"__del__": lambda self: None})


class Overlay:
    """An object with some attributes replaced. Its other methods still run on the object itself."""

    def __init__(self, target: object, /, **attributes: Any) -> None:
        vars(self).update(attributes, _target=target)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_target"), name)
