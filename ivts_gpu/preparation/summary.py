"""The counts of what `prepare` read, kept and dropped."""

from collections import Counter
from dataclasses import dataclass, field

from ivts_gpu.data.description import format_items

MERGED = "merged into a row of the same time"
_MAX_LISTED_SERIES_COUNT = 5
_MAX_LISTED_LABEL_COUNT = 50


@dataclass
class DropCounts:
    """A total, and the number that was dropped for each reason."""

    total: int = 0
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def kept(self) -> int:
        return self.total - self.dropped.total()

    def add_counts(self, other: "DropCounts") -> None:
        self.total += other.total
        self.dropped.update(other.dropped)

    def __str__(self) -> str:
        reasons = "".join(f", {count:,} {reason}" for reason, count in (+self.dropped).items())
        return f"{self.total:,} in all, {self.kept:,} kept{reasons}"


@dataclass
class Summary:
    """Counts of rows, periods and windows, and notes on what was inferred from the data."""

    rows: DropCounts = field(default_factory=DropCounts)
    periods: DropCounts = field(default_factory=DropCounts)
    windows: DropCounts = field(default_factory=DropCounts)
    windows_by_label: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    skipped_series: list[str] = field(default_factory=list)  # why each of them has no window

    def add_summary(self, other: "Summary") -> None:
        self.rows.add_counts(other.rows)
        self.periods.add_counts(other.periods)
        self.windows.add_counts(other.windows)
        self.windows_by_label.update(other.windows_by_label)
        self.notes += other.notes
        self.skipped_series += other.skipped_series

    def format_skipped_series(self) -> list[str]:
        """Return the first lines of `skipped_series`, and the count of the others."""
        lines = self.skipped_series[:_MAX_LISTED_SERIES_COUNT]
        other_count = len(self.skipped_series) - len(lines)
        return [*lines, f"{other_count:,} more series have no window"] if other_count else lines

    def __str__(self) -> str:
        lines = [*dict.fromkeys(self.notes), *self.format_skipped_series()]
        lines += [f"rows:    {self.rows}", f"periods: {self.periods}", f"windows: {self.windows}"]
        if self.windows_by_label:
            counts = [f"{label} ({count:,})" for label, count in self.windows_by_label.items()]
            lines.append(f"labels:  {format_items(counts, _MAX_LISTED_LABEL_COUNT)}")
        return "\n".join(lines)
