"""Lets `inspect.signature` read compiled functions, as editors and other libraries' tests want to."""

import __future__

import functools
import inspect
import re
from typing import Any


class _Function(functools.partial[Any]):
    """It binds no argument, and adds no frame to a call. The signature is worked out when it is asked for."""

    __name__: str

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        text, _, defaults = self.func.__nb_signature__[0]  # type: ignore[attr-defined]
        names: dict[str, Any] = {"defaults": defaults}
        definition = re.sub(r"\\=?(\d+)", r"defaults[\1]", text) + ": ..."
        exec(compile(definition, "<signature>", "exec", __future__.annotations.compiler_flag), names)
        return inspect.signature(names[self.__name__])

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function {self.__module__}.{self.__name__}>"


def describe(namespace: dict[str, Any]) -> None:
    """Replaces each compiled function among a module's globals."""
    for name, value in namespace.items():
        if hasattr(value, "__nb_signature__"):
            function = namespace[name] = _Function(value)
            function.__name__, function.__module__, function.__doc__ = name, namespace["__name__"], value.__doc__
