"""An object in the place of a module's ``forward``, which copies and pickles with the module.

A hook would not do, since PEFT calls ``forward`` directly.
"""

import copy
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, Self

import torch

SLOT = "_surescore_forward"


class StandIn:
    def __init__(self, model: Any) -> None:
        self.model, self.is_installed = model, True
        self.previous: Callable[..., Any] | None = None  # Another library's stand-in.

    @property
    def __wrapped__(self) -> Any:
        """The forward beneath. Trainer and ``generate`` read its signature through this name."""
        return self.previous or type(self.model).forward.__get__(self.model)

    @property
    def __code__(self) -> Any:
        """As a function has. ``torch.export`` names its source by this."""
        return type(self.model).forward.__code__

    @property
    def __func__(self) -> Any:
        """As a method has. accelerate wraps this in autocast, so a copied model runs itself."""

        def forward(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            return (self if model is self.model else self.moved_to(model))(*args, **kwargs)

        vars(forward)["__signature__"] = inspect.signature(type(self.model).forward)
        return forward

    def moved_to(self, model: Any) -> Self:
        twin = copy.copy(self)
        twin.model = model
        if isinstance(self.previous, MethodType):
            twin.previous = MethodType(self.previous.__func__, model)
        return twin

    def attributes(self) -> dict[str, Any]:
        """Return what the module gains, beside its new forward."""
        return {SLOT: self, "_replicate_for_data_parallel": self.replicate}

    def install(self) -> None:
        """Go outside any stand-in that the module has gained since an earlier one of ours."""
        if (earlier := vars(self.model).get(SLOT)) is not None:
            earlier.remove()
        self.previous = vars(self.model).get("forward")
        vars(self.model).update(self.attributes(), forward=self)

    def remove(self) -> None:
        self.is_installed = False  # Another library may have wrapped it, and will go on calling.
        attributes = vars(self.model)
        for name in self.attributes():
            del attributes[name]
        if attributes.get("forward") is self:
            del attributes["forward"]
            if self.previous is not None:
                attributes["forward"] = self.previous

    def replicate(self) -> Any:
        """Give each of DataParallel's shallow copies a forward that runs that copy."""
        twin = self.moved_to(type(self.model)._replicate_for_data_parallel(self.model))
        if vars(twin.model)["forward"] is self:
            vars(twin.model)["forward"] = twin
        return twin.model

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.is_installed:
            return self.__wrapped__(*args, **kwargs)
        if torch.compiler.is_exporting():
            return self.run_plainly(*args, **kwargs)
        return self.run(*args, **kwargs)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def run_plainly(self, *args: Any, **kwargs: Any) -> Any:
        """Run with nothing that ``torch.export`` cannot trace."""
        return self.__wrapped__(*args, **kwargs)
