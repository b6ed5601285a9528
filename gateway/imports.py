"""Puts off loading the parts of an SDK that few daemons use.

`importlib.util.LazyLoader` would not do: it loads a package as soon as one submodule is imported.
"""

import sys
import threading
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

SELDOM_USED = ("openai.types", "openai.types.responses")
"""Some 450 modules, which cost 11 MB and a fifth of a second. Only litellm needs them."""

_loading = threading.RLock()


def defer_seldom_used() -> None:
    """Have each of those packages run its `__init__.py` when a name from it is first asked for."""
    sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in SELDOM_USED else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    _has_begun = False

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> Any:
            with _loading:
                if not self._has_begun:
                    self._has_begun = True
                    SourceFileLoader.exec_module(self, module)
            if name not in vars(module):
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            return vars(module)[name]

        vars(module)["__getattr__"] = find
