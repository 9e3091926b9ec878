"""The validated options of `prepare`. The command imports this module for `--help`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from ivts_gpu.utils.names import normalize_name
from ivts_gpu.utils.validation import validate_integer

Columns = str | int | Iterable[str | int]
Transform = Literal["log", "relative"]
Transforms = str | Iterable[str] | Mapping[str, Transform | None] | None
TargetChange = bool | Literal["percent"]
TargetAggregate = Literal["min", "max"]
Crossed = Literal["keep", "swap", "drop"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalSeparator = Literal[".", ","]

CHOICES = {
    "target_change": (False, True, "percent"),
    "target_aggregate": get_args(TargetAggregate),
    "crossed": get_args(Crossed),
    "date_order": get_args(DateOrder),
    "decimal": get_args(DecimalSeparator),
}
TARGET_OPTIONS = ("horizon", "target_change", "target_aggregate", "target_event", "bins")
DEFAULT_WINDOW = 30
DEFAULT_HORIZON = 1
DEFAULT_MAX_MISSING = 0.5
DEFAULT_MIN_COVERAGE = 0.5
DEFAULT_ENCODING = "utf-8"


@dataclass(frozen=True, kw_only=True)
class PrepareOptions:
    """The keywords of `prepare`, which documents them, in types that JSON preserves."""

    values: list[str]
    lower: list[str]
    upper: list[str]
    time: list[str]
    label: str | None
    series: str | None

    period: str | None
    timezone: str | None
    min_coverage: float
    window: int | None
    stride: int | None
    max_missing: float
    max_gap: str | None
    transform: list[str]  # each is "NAME" or "COLUMN=NAME"
    latest: bool

    target: str | None
    horizon: int | None
    target_change: TargetChange
    target_aggregate: TargetAggregate | None
    target_event: list[str]
    bins: list[float]

    missing: list[str]
    keep: list[float]
    crossed: Crossed | None
    pool: bool
    date_order: DateOrder | None
    decimal: DecimalSeparator | None
    encoding: str
    sheet: str | None

    def __post_init__(self) -> None:
        if len(self.lower) != len(self.upper):
            raise ValueError(
                f"`lower` and `upper` must name columns in pairs, got {len(self.lower)} and "
                f"{len(self.upper)}"
            )
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"`{name}` must be one of {choices}, got {value!r}")
        for name in ("max_missing", "min_coverage"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise ValueError(f"`{name}` must be in [0, 1], got {value}")
        if self.period and self.max_gap:
            raise ValueError("`max_gap` applies only without `period`; use `max_missing`")
        if self.timezone is not None:
            _check_timezone(self.timezone)
        self._check_target()
        self.get_transforms(self.bound_columns)

    @property
    def bound_columns(self) -> list[tuple[str, str]]:
        """The columns of each variable's lower and upper bound."""
        return list(zip(self.lower + self.values, self.upper + self.values, strict=True))

    @property
    def target_columns(self) -> list[str]:
        """The target column, if it is read. The latest windows have no known target."""
        return [] if self.target is None or self.latest else [self.target]

    @property
    def numeric_columns(self) -> list[str]:
        return [*self.values, *self.lower, *self.upper, *(self.target_columns if self.bins else ())]

    @property
    def data_columns(self) -> list[str]:
        """The distinct columns of the variables and the target."""
        return list(dict.fromkeys([*self.numeric_columns, *self.target_columns]))

    @property
    def key_columns(self) -> list[str]:
        """The columns that assign rows to series."""
        return [name for name in (self.label, self.series) if name is not None]

    def get_transforms(self, columns: list[tuple[str, str]]) -> list[str | None]:
        """Return the transform of each variable, whose lower and upper columns are `columns`."""
        transforms: list[str | None] = [None] * len(columns)
        specifications = [each.rpartition("=")[::2] for each in self.transform]
        if len({name for column, name in specifications if not column}) > 1:
            raise ValueError(
                f"`transform` must name the column, as in 'Volume=log', for all but one of "
                f"{self.transform}"
            )
        for column, name in sorted(specifications, key=lambda each: bool(each[0])):
            if name not in (choices := (*get_args(Transform), "none")):
                raise ValueError(f"`transform` must be one of {choices}, got {name!r}")
            indices = [
                index
                for index, pair in enumerate(columns)
                if not column or normalize_name(column) in map(normalize_name, pair)
            ]
            if columns and not indices:
                raise ValueError(f"`transform` must name a column of the variables, got {column!r}")
            for index in indices:
                transforms[index] = None if name == "none" else name
        return transforms

    def _check_target(self) -> None:
        if self.target is None:
            for name in TARGET_OPTIONS:
                if getattr(self, name) or (name == "horizon" and self.horizon == 0):
                    raise ValueError(f"`{name}` requires `target`")
            return
        if self.label is not None:
            raise ValueError(
                "set either `label` or `target`, not both; `series` distinguishes series"
            )
        edges = [-math.inf, *self.bins, math.inf]
        if not all(lower < upper for lower, upper in pairwise(edges)):
            raise ValueError(f"`bins` must be finite and increasing, got {self.bins}")
        for name in ("target_change", "target_aggregate", "bins"):
            if getattr(self, name) and self.target_event:
                raise ValueError(f"set either `target_event` or `{name}`, not both")
            if getattr(self, name) and not self.bins:
                raise ValueError(f"`{name}` requires `bins`, the edges between the classes")
        if self.target_change and not self.horizon:
            raise ValueError("`target_change` requires a `horizon` of at least 1, got 0")


def convert_to_strings(items: str | float | Iterable[str | float]) -> list[str]:
    """Return one item, or each of several, as a string."""
    is_scalar = isinstance(items, str) or not isinstance(items, Iterable)
    return [str(items)] if is_scalar else [str(item) for item in items]  # type: ignore[union-attr]


def format_transforms(transforms: Transforms) -> list[str]:
    """Return the keyword `transform` as a list of "NAME" and "COLUMN=NAME"."""
    if isinstance(transforms, Mapping):
        return [f"{column}={name or 'none'}" for column, name in transforms.items()]
    return convert_to_strings(transforms or ())


def validate_horizon(horizon: int | None, has_target: bool) -> int | None:
    if horizon is None:
        return DEFAULT_HORIZON if has_target else None
    if isinstance(horizon, bool) or not isinstance(horizon, Integral) or horizon < 0:
        raise ValueError(f"`horizon` must be a non-negative integer, got {horizon!r}")
    return int(horizon)


def validate_step_count(name: str, value: int | None) -> int | None:
    return None if value is None else validate_integer(name, value)


def _check_timezone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(
            f"`timezone` must be an IANA name such as 'Europe/Rome' or 'UTC', got {name!r}"
        ) from error
