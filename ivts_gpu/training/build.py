"""The network that resolved settings describe."""

import torch
from torch import Tensor, nn

from ivts_gpu.models.autoregression import AutoregressiveView
from ivts_gpu.models.backbones import build_backbone
from ivts_gpu.models.ensemble import EnsembleClassifier, Imager
from ivts_gpu.models.filters import RidgeView
from ivts_gpu.models.imagers.multichannel import LAYOUTS, MultiChannelImager
from ivts_gpu.models.imagers.recurrence import AdaptiveImager, RecurrenceImager
from ivts_gpu.models.recency import RecencyView
from ivts_gpu.models.steps import make_time_indices
from ivts_gpu.models.wsdan import WSDAN
from ivts_gpu.training.settings import Settings


def build_network(
    settings: Settings,
    variable_count: int,
    length: int,
    class_count: int,
    converts_layout: bool = True,
) -> EnsembleClassifier:
    """Return an untrained network on the CPU, for training series of `length` steps."""
    imager = _build_imager(settings, variable_count)
    x = torch.zeros(1, variable_count, settings.get_crop_length(length), 2)
    with torch.no_grad():
        images, _ = imager(x, make_time_indices(x))
    resize_scale = (1.0, 1.0)
    if side := settings.image_size:
        resize_scale = (side / images.shape[2], side / images.shape[3])
        images = torch.zeros(1, images.shape[1], side, side)

    member_channels = imager.view_channels * settings.members
    backbone = build_backbone(
        settings.backbone,
        member_channels,
        settings.width,
        settings.pretrained,
        side,
        converts_layout,
    )
    wsdan = WSDAN(
        backbone,
        len(member_channels),
        _count_feature_channels(backbone, images),
        class_count,
        settings.attention_maps,
        settings.feature_scale,
    )
    backbone.to(memory_format=torch.channels_last)  # after its lazy layers are initialized
    views: dict[str, nn.Module] = {}
    if settings.filters:
        views["ridge"] = RidgeView(variable_count, length, class_count, settings.filters)
    if order := settings.autoregression:
        views["autoregression"] = AutoregressiveView(variable_count, class_count, order)
    if settings.recency:
        views["recency"] = RecencyView(variable_count, class_count, settings.recency)
    return EnsembleClassifier(imager, wsdan, views, resize_scale, settings.augmentation > 0)


def _build_imager(settings: Settings, variable_count: int) -> Imager:
    if settings.images in LAYOUTS:
        is_square = settings.images == "square"
        return MultiChannelImager(
            variable_count, settings.kernel, settings.views, settings.lags, is_square
        )
    names = ("kernel", "threshold", "rate", "sharpness", "dimension", "time_delay")
    options = {name: getattr(settings, name) for name in names}
    if settings.images == "adaptive":
        return AdaptiveImager(variable_count, **options)
    return RecurrenceImager(**options)


@torch.no_grad()
def _count_feature_channels(backbone: nn.Module, images: Tensor) -> int:
    try:
        return backbone.eval()(images[None]).shape[1]
    except (RuntimeError, AssertionError) as error:  # timm asserts on the image size
        raise ValueError(
            f"backbone cannot process images of shape {tuple(images.shape)} ({error}); "
            "if they are too small for it, increase image_size"
        ) from error
