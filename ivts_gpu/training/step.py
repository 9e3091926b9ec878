"""One optimization step. The same function runs eagerly and inside a CUDA graph."""

import torch
import torch.distributed as dist
from torch import Tensor

from ivts_gpu.models.backbones import BUILT_IN_BACKBONES
from ivts_gpu.models.ensemble import EnsembleClassifier
from ivts_gpu.training.crops import CropSampler
from ivts_gpu.training.objective import compute_loss_and_accuracy
from ivts_gpu.training.optimizers import build_optimizers
from ivts_gpu.training.settings import Runtime, Settings, is_auto
from ivts_gpu.training.training_data import TrainingData


class TrainingStep:
    """Updates all members of `network` on one batch, without device synchronization."""

    def __init__(
        self, network: EnsembleClassifier, data: TrainingData, settings: Settings, runtime: Runtime
    ) -> None:
        self.network, self.data, self.settings = network, data, settings
        self.device, self.distributed = data.x.device, runtime.distributed
        self.sampler = CropSampler(network, data.x, settings)
        self.learning_rate = torch.tensor(settings.learning_rate, device=self.device).float()
        self.optimizers = build_optimizers(settings.optimizer, network, self.learning_rate)

        is_cuda = self.device.type == "cuda"
        self.use_autocast = runtime.mixed_precision
        if is_auto(self.use_autocast):
            # The compact backbone's products are so small that the casts cost more than they save.
            self.use_autocast = is_cuda and settings.backbone != "compact"
        has_bfloat16 = not is_cuda or torch.cuda.get_device_capability(self.device) >= (8, 0)
        self.autocast_dtype = torch.bfloat16 if has_bfloat16 else torch.float16
        self.scaler = torch.amp.GradScaler(enabled=self.use_autocast and not has_bfloat16)

    @property
    def is_capturable(self) -> bool:
        """Whether the step is known to be static: other backbones may branch or synchronize."""
        return (
            self.device.type == "cuda"
            and self.settings.backbone in BUILT_IN_BACKBONES
            and not (self.distributed or self.scaler.is_enabled())
        )

    def __call__(self, series_indices: Tensor, learning_rate: Tensor) -> Tensor:
        """Train each fold on its `series_indices` (folds, n), and return [loss, accuracy]."""
        self.learning_rate.copy_(learning_rate)
        self.network.zero_grad()
        images, mask = self.sampler.sample_images(series_indices)
        labels, weights = self.data.labels[series_indices], self.data.weights[series_indices]
        with torch.autocast(
            self.device.type, self.autocast_dtype, enabled=self.use_autocast, cache_enabled=False
        ):
            loss, accuracy = compute_loss_and_accuracy(
                self.network.wsdan, images, mask, labels, weights, self.settings, self.distributed
            )
        self.scaler.scale(loss).backward()
        if self.distributed:
            self._average_gradients()
        for optimizer in self.optimizers:
            self.scaler.step(optimizer)
        self.scaler.update()
        return torch.stack([loss.detach(), accuracy])

    def _average_gradients(self) -> None:
        """Average all gradients over the processes, in one collective call."""
        parameters = [p for p in self.network.parameters() if p.requires_grad]
        # A parameter may be unused on this rank alone, as with stochastic depth.
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / dist.get_world_size()
        dist.all_reduce(flat)
        means = flat.split([parameter.numel() for parameter in parameters])
        for parameter, gradient, mean in zip(parameters, gradients, means, strict=True):
            parameter.grad = gradient.copy_(mean.view_as(gradient))
