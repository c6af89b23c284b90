"""A parser that never drops a repeated option in silence."""

import argparse
from typing import Any


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)
        self.register("action", "append", _OncePerName)


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        seen = vars(namespace).setdefault("_given", {})
        if seen.setdefault(self.dest, values) != values:
            raise argparse.ArgumentError(self, f"given twice, as {seen[self.dest]} and as {values}")
        setattr(namespace, self.dest, values)


class _OncePerName(argparse.Action):
    """Appends. Of options such as NAME=VALUE, each name may have one value."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        earlier = getattr(namespace, self.dest, None) or []
        for one in earlier if isinstance(values, tuple) else ():
            if one[0] == values[0] and one != values:
                raise argparse.ArgumentError(self, f"given twice, as {one[1]} and as {values[1]}")
        setattr(namespace, self.dest, [*earlier, values])
