"""The training loop of the networks, with validation, early stopping and checkpoints."""

import math

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import tqdm

from ivts_gpu.models.ensemble import EnsembleClassifier
from ivts_gpu.training.checkpoint import Checkpoint, get_optimizer_state, set_optimizer_state
from ivts_gpu.training.cuda_graph import GraphedFunction
from ivts_gpu.training.inference import apply_in_batches
from ivts_gpu.training.optimizers import compute_learning_rate_factors
from ivts_gpu.training.settings import Runtime, Settings
from ivts_gpu.training.step import TrainingStep
from ivts_gpu.training.torch_state import seed_generators
from ivts_gpu.training.training_data import TrainingData

History = list[dict[str, float]]
# Short epochs are grouped, as reading the metrics idles a GPU and a checkpoint waits for the disk.
MIN_STEPS_BETWEEN_READS = 32


class Trainer:
    """Trains the imager and the WS-DAN members of `network`, which is on the device of `data`.

    `validation` is a pair of series and class indices, or None.
    """

    def __init__(
        self,
        network: EnsembleClassifier,
        data: TrainingData,
        validation: tuple[Tensor, Tensor] | None,
        settings: Settings,
        runtime: Runtime,
    ) -> None:
        self.network, self.validation, self.settings, self.runtime = (
            network,
            validation,
            settings,
            runtime,
        )
        self.device = data.x.device
        self.rank, self.world_size = runtime.get_rank_and_world_size()
        self.train_rows = [np.flatnonzero(mask) for mask in data.folds.train_mask]
        crop_count = len(data.x) * settings.count_crops_per_series(data.x.shape[2])
        self.batch_count = math.ceil(crop_count / settings.batch_size)
        # Batch normalization needs at least 2 samples.
        self.local_batch_size = max(math.ceil(crop_count / self.batch_count / self.world_size), 2)
        factors = compute_learning_rate_factors(
            settings.optimizer, settings.epochs, self.batch_count
        )
        self.learning_rates = (
            torch.from_numpy(settings.learning_rate * factors).float().to(self.device)
        )

        self.step = TrainingStep(network, data, settings, runtime)
        use_graph = runtime.cuda_graph and self.step.is_capturable
        self.run_step = GraphedFunction(self.step) if use_graph else self.step
        self.history: History = []
        self.best_state: dict[str, Tensor] = {}

    def run(self, seed: int, checkpoint: Checkpoint | None) -> History:
        """Train, or resume from `checkpoint`, and return the metrics of each epoch."""
        if checkpoint and checkpoint.header:
            self._restore(checkpoint)
        epoch_count = self.settings.epochs
        interval = 1 if self.validation else math.ceil(MIN_STEPS_BETWEEN_READS / self.batch_count)
        with tqdm(
            desc="training",
            total=epoch_count * self.batch_count,
            initial=len(self.history) * self.batch_count,
            unit="batch",
            disable=not self.runtime.verbose or self.rank > 0,
        ) as progress:
            while (first := len(self.history)) < epoch_count and not self._should_stop_early():
                self._train_epochs(seed, range(first, min(first + interval, epoch_count)), progress)
                if self.validation:
                    self._validate(*self.validation)
                progress.set_postfix(self.history[-1], refresh=False)
                if checkpoint and self.rank == 0:
                    self._save(checkpoint, seed)
        if self.best_state:
            self.network.load_state_dict(self.best_state)
        self.network.eval().zero_grad()
        return self.history

    def _train_epochs(self, seed: int, epochs: range, progress: tqdm) -> None:
        self.network.train()
        rows = torch.from_numpy(np.stack([self._shuffle_rows(seed, epoch) for epoch in epochs]))
        totals = torch.zeros(len(epochs), 2, device=self.device)
        for epoch, batches, total in zip(epochs, rows.to(self.device), totals, strict=True):
            seed_generators(self.device, seed, 1 + epoch, self.rank)
            for batch_rows, rate in zip(batches, self.learning_rates[epoch], strict=True):
                total.add_(self.run_step(batch_rows, rate))
                progress.update()
        if self.runtime.distributed:
            dist.all_reduce(totals)
            self._broadcast_batch_statistics()
        means = totals / (self.batch_count * self.world_size)
        self.history += [{"loss": loss, "accuracy": accuracy} for loss, accuracy in means.tolist()]
        self._check_finite()

    def _shuffle_rows(self, seed: int, epoch: int) -> np.ndarray:
        """Return this rank's series for an epoch, as (batches, folds, local batch size)."""
        rng = np.random.default_rng([seed, epoch])
        shape = (self.batch_count, self.world_size, self.local_batch_size)
        batches = []
        for rows in self.train_rows:
            repeats = np.tile(rows, (math.ceil(math.prod(shape) / len(rows)), 1))
            batches.append(np.resize(rng.permuted(repeats, axis=1), shape)[:, self.rank])
        return np.stack(batches, 1)

    def _broadcast_batch_statistics(self) -> None:
        for name, buffer in self.network.named_buffers():
            if name.endswith(("running_mean", "running_var")):
                dist.broadcast(buffer, 0)

    def _check_finite(self) -> None:
        tensors = [*self.network.parameters(), *self.network.wsdan.buffers()]
        is_finite = [math.isfinite(metrics["loss"]) for metrics in self.history]
        if all(is_finite) and torch.cat([t.detach().flatten() for t in tensors]).isfinite().all():
            return
        epoch = is_finite.index(False) + 1 if not all(is_finite) else len(is_finite)
        raise ValueError(
            f"training diverged in epoch {epoch}: the loss or the weights are not finite. Lower "
            f"learning_rate from {self.settings.learning_rate}, or, with a custom backbone, check "
            "that it returns finite features"
        )

    def _validate(self, x: Tensor, labels: Tensor) -> None:
        """Add the validation metrics of the networks' mean prediction to the last epoch's."""
        network = self.network.eval()

        def compute_logits(batch: Tensor) -> Tensor:
            images, mask = network.compute_images(batch[None])
            return network.compute_member_log_probs(images, mask).mean((0, 3))

        logits = apply_in_batches(compute_logits, network, x)
        accuracy = (logits.argmax(1) == labels).float().mean()
        metrics = torch.stack([F.cross_entropy(logits, labels), accuracy])
        if self.runtime.distributed:
            dist.broadcast(metrics, 0)  # all ranks must stop in the same epoch
        self.history[-1] |= zip(
            ("validation_loss", "validation_accuracy"), metrics.tolist(), strict=True
        )
        if self.settings.early_stopping and self._count_epochs_since_best() == 0:
            self.best_state = {name: value.clone() for name, value in network.state_dict().items()}

    def _count_epochs_since_best(self) -> int:
        losses = [metrics["validation_loss"] for metrics in self.history]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0

    def _should_stop_early(self) -> bool:
        limit = self.settings.early_stopping
        return limit is not None and self._count_epochs_since_best() >= limit

    def _save(self, checkpoint: Checkpoint, seed: int) -> None:
        header = {"seed": seed, "history": self.history, "scaler": self.step.scaler.state_dict()}
        states = {"network": self.network.state_dict(), "best": self.best_state}
        states |= {type(each).__name__: get_optimizer_state(each) for each in self.step.optimizers}
        checkpoint.save(header, states)

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.history, self.best_state = checkpoint.header["history"], checkpoint.states["best"]
        self.network.load_state_dict(checkpoint.states["network"])
        for optimizer in self.step.optimizers:
            set_optimizer_state(optimizer, checkpoint.states[type(optimizer).__name__])
        # A disabled scaler saves an empty state, which an enabled one rejects.
        if scaler_state := checkpoint.header["scaler"]:
            self.step.scaler.load_state_dict(scaler_state)
