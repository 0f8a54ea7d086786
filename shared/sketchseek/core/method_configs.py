"""The parameters of the search methods that have any. `search.methods.registry` maps names to methods."""

from typing import Literal, get_args

import msgspec

from sketchseek.core.errors import InputError

Variant = Literal["F", "L", "F+L"]
Measure = Literal["hso", "lesk", "vector", "belonging", "path", "wup", "lch"]


class Cdmr(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The parameters of cross-domain manifold ranking. The defaults were chosen on the tuning classes."""

    variant: Variant = "F+L"
    """The source of the edges between sketches and models: features, labels, or both."""
    sigma_ss: float = 0.03
    sigma_mm: float = 0.01
    sigma_sm: float = 0.1
    """A lower value weights labels more, at the expense of the classes that have none."""
    alpha: float = 0.7
    dense: bool = False
    """Whether to build the paper's complete graph and invert its matrix, as a reference for small data sets."""

    def __post_init__(self) -> None:
        if self.variant not in get_args(Variant):
            raise InputError(f"the variant must be F, L or F+L, not {self.variant}")
        if not 0 < self.alpha <= 0.999:
            raise InputError(f"alpha must be above 0 and at most 0.999, not {self.alpha}")
        for name, sigma in (("sigma_ss", self.sigma_ss), ("sigma_mm", self.sigma_mm), ("sigma_sm", self.sigma_sm)):
            if not 0 < sigma < float("inf"):
                raise InputError(f"{name} must be a positive number, not {sigma}")

    def __str__(self) -> str:
        return f"cdmr ({self.variant}, dense)" if self.dense else f"cdmr ({self.variant})"


class Semantic(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The parameters of retrieval by the semantic tree."""

    measure: Measure = "belonging"
    senses: Literal["joint", "lesk"] = "joint"
    """Whether a part's sense is chosen jointly with each class or, as in the thesis, from the other parts."""
    weights: Literal["equal", "length"] = "equal"
    fusion: Literal["average", "sum", "product"] = "sum"
    shortlist: int = 10
    """The number of top classes whose models are ordered by shape. With 0, only the classes are ordered."""

    def __post_init__(self) -> None:
        for field, value in self._get_field_values():
            if (choices := get_args(field.type)) and value not in choices:
                raise InputError(f"{field.name} must be one of {', '.join(choices)}, not {value}")
        if self.shortlist < 0:
            raise InputError(f"the shortlist must be 0 or more, not {self.shortlist}")

    def __str__(self) -> str:
        overrides = [f"{field.name} {value}" for field, value in self._get_field_values() if value != field.default]
        return f"semantic ({', '.join(overrides)})" if overrides else "semantic"

    def _get_field_values(self) -> list[tuple[msgspec.structs.FieldInfo, object]]:
        return list(zip(msgspec.structs.fields(self), msgspec.structs.astuple(self), strict=True))


# A method's parameters, or the name of a method that has none.
MethodConfig = str | Cdmr | Semantic
