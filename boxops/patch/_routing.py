"""Sends the calls of another library's function to a replacement, until that is undone.

Models and user modules hold references to the function, taken before or during the patch. So no
name is rebound: the function object gets other code, and later its own code back.
"""

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

# The code that a function gets. It runs with that function's globals and defaults, and must spell
# out its parameters, because torch.compile remembers those of each function object.
_STUB = """
def stub{parameters}:
    from boxops.patch._routing import routes as _routes
    _route = _routes[{key!r}]
    _result = _route.replacement({known}) if {others_unused} else None
    return _route.original({everything}) if _result is None else _result
"""

# By qualified name. Undone routes stay, for the sake of calls that are under way on other threads.
routes: dict[str, "Route"] = {}


class Route:
    """From a function to a replacement, which returns None for a call that it leaves alone.

    The replacement gets the arguments that it names. A call that sets another is left alone too.
    """

    def __init__(self, function: Any, replacement: Callable[..., Any]) -> None:
        """Changes nothing yet. Raises a TypeError if the two do not fit together."""
        self.function, self.replacement = function, replacement
        if not isinstance(function, FunctionType) or function.__closure__:
            raise TypeError(f"{replacement.__name__} is not a plain function")
        self.key = f"{function.__module__}.{function.__qualname__}"
        self.original = FunctionType(
            function.__code__, function.__globals__, function.__name__, function.__defaults__
        )
        self.original.__kwdefaults__ = function.__kwdefaults__
        self.original.__annotations__ = function.__annotations__
        parameters = inspect.signature(self.original).parameters
        self.defaults = {name: parameter.default for name, parameter in parameters.items()}
        self._stub = self._compile_stub(list(parameters.values()))

    def _compile_stub(self, parameters: list[inspect.Parameter]) -> CodeType:
        ours = inspect.signature(self.replacement).parameters
        needed = [name for name, one in ours.items() if one.default is one.empty]
        if not set(needed) <= set(self.defaults):
            raise TypeError(f"{self.replacement.__name__} must take ({', '.join(needed)})")
        bare = [one.replace(default=one.empty, annotation=one.empty) for one in parameters]
        unused = [
            f"not {one.name}"
            if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
            else f"{one.name} is _route.defaults[{one.name!r}]"
            for one in bare
            if one.name not in ours
        ]
        source = _STUB.format(
            parameters=inspect.Signature(bare),
            key=self.key,
            known=", ".join(f"{name}={name}" for name in ours if name in self.defaults),
            others_unused=" and ".join(unused) or True,
            everything=", ".join(
                f"{one}={one}" if one.kind is one.KEYWORD_ONLY else str(one) for one in bare
            ),
        )
        namespace: dict[str, Any] = {}
        exec(compile(source, f"<boxops' patch of {self.key}>", "exec"), namespace)
        return namespace["stub"].__code__.replace(co_name=self.function.__name__)

    def open(self) -> None:
        routes[self.key] = self
        # `inspect`, and so TorchScript, finds the source through __wrapped__.
        self.function.__wrapped__ = self.original
        self.function.__code__ = self._stub

    def close(self) -> None:
        self.function.__code__ = self.original.__code__
        del self.function.__wrapped__


_open_routes: dict[str, list[Route]] = {}  # by library
_requests: set["Patch"] = set()


class Patch:
    """One request for a library's patch, which lasts until every such request is undone."""

    def __init__(self, library: str, make_routes: Callable[[], list[Route]]) -> None:
        self._library = library
        if library not in _open_routes:
            _open_routes[library] = make_routes()
            for route in _open_routes[library]:
                route.open()
        _requests.add(self)

    def undo(self) -> None:
        _requests.discard(self)
        if all(request._library != self._library for request in _requests):
            for route in _open_routes.pop(self._library, []):
                route.close()

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()
