"""Images of interval-valued time series under the D_K distance, and a classifier for them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ivts_gpu.utils.imports import call_after_import

if TYPE_CHECKING:
    from . import plots as plots
    from .data.dataset import Dataset as Dataset
    from .data.simulation import simulate as simulate
    from .data.split import split_by_time as split_by_time
    from .data.walk_forward import WalkForwardSplit as WalkForwardSplit
    from .imaging.embedding import autocorrelation as autocorrelation
    from .imaging.embedding import false_neighbours as false_neighbours
    from .imaging.embedding import mutual_information as mutual_information
    from .imaging.embedding import suggest_embedding as suggest_embedding
    from .imaging.fields import gramian_angular_field as gramian_angular_field
    from .imaging.fields import markov_transition_field as markov_transition_field
    from .imaging.layers import DistancePlot as DistancePlot
    from .imaging.layers import RecurrencePlot as RecurrencePlot
    from .imaging.normalization import fit_bins as fit_bins
    from .imaging.normalization import fit_scale as fit_scale
    from .imaging.pairwise import pairwise_distance as pairwise_distance
    from .imaging.recurrence import distance_plot as distance_plot
    from .imaging.recurrence import recurrence_plot as recurrence_plot
    from .imaging.recurrence import thresholds as thresholds
    from .imaging.transformer import GramianAngularTransformer as GramianAngularTransformer
    from .imaging.transformer import MarkovTransitionTransformer as MarkovTransitionTransformer
    from .imaging.transformer import RecurrenceTransformer as RecurrenceTransformer
    from .ops.allocator import release_memory as release_memory
    from .preparation.pipeline import prepare as prepare
    from .quantification.measures import RecurrenceMeasures as RecurrenceMeasures
    from .quantification.recurrence import recurrence_quantification as recurrence_quantification
    from .quantification.transformer import QuantificationTransformer as QuantificationTransformer
    from .streaming.stream import ImageStream as ImageStream
    from .streaming.writer import write_images as write_images
    from .training.classifier import IntervalClassifier as IntervalClassifier

__version__ = "0.2.0"

# Names load on first use, so that the op never imports scikit-learn, nor `ivts --help` torch.
_MODULES = {
    "distance_plot": "imaging.recurrence",
    "recurrence_plot": "imaging.recurrence",
    "thresholds": "imaging.recurrence",
    "gramian_angular_field": "imaging.fields",
    "markov_transition_field": "imaging.fields",
    "fit_scale": "imaging.normalization",
    "fit_bins": "imaging.normalization",
    "pairwise_distance": "imaging.pairwise",
    "autocorrelation": "imaging.embedding",
    "false_neighbours": "imaging.embedding",
    "mutual_information": "imaging.embedding",
    "suggest_embedding": "imaging.embedding",
    "release_memory": "ops.allocator",
    "DistancePlot": "imaging.layers",
    "RecurrencePlot": "imaging.layers",
    "RecurrenceTransformer": "imaging.transformer",
    "GramianAngularTransformer": "imaging.transformer",
    "MarkovTransitionTransformer": "imaging.transformer",
    "Dataset": "data.dataset",
    "prepare": "preparation.pipeline",
    "split_by_time": "data.split",
    "WalkForwardSplit": "data.walk_forward",
    "ImageStream": "streaming.stream",
    "write_images": "streaming.writer",
    "simulate": "data.simulation",
    "recurrence_quantification": "quantification.recurrence",
    "RecurrenceMeasures": "quantification.measures",
    "QuantificationTransformer": "quantification.transformer",
    "IntervalClassifier": "training.classifier",
}

# The operators must be registered before `torch.export.load` looks them up, and the native module
# must be loaded before a fork, to detect that the child has lost torch's OpenMP threads.
call_after_import("torch", lambda: import_module(".ops", __name__))


if not TYPE_CHECKING:  # with __getattr__, a type checker would accept any name
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name == "plots":
            return import_module(".plots", __name__)
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
