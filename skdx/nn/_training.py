"""The skorch training loop that every network shares."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping
from torch import Tensor, nn

from skdx.nn._batches import RandomCrops, SegmentDataset
from skdx.nn._evaluation import compute_layers, pool_outputs, select_logits
from skdx.nn._losses import compute_cross_entropy

Schedule = Literal["cosine", "constant", "step"]
EpochRecord = dict[str, float]

# Segments scored after each epoch, divided among the validation rows (at least two for each row).
_VALIDATION_SEGMENTS = 512


class _StopTraining(Exception):
    """Ends training. skorch raises KeyboardInterrupt for this, and so also suppresses Ctrl-C."""


class RestoreBestEpoch(Callback):
    """Stop after `patience` epochs without a lower validation loss, and restore the best one."""

    def __init__(self, patience: int) -> None:
        self.patience = patience

    def on_train_begin(self, net: NeuralNet, **_: Any) -> None:
        self.loss_, self.epoch_ = math.inf, 0

    def on_epoch_end(self, net: NeuralNet, **_: Any) -> None:
        record = net.history[-1]
        if "valid_loss" not in record or record["valid_loss"] < self.loss_:
            self.loss_, self.epoch_ = record.get("valid_loss", math.inf), record["epoch"]
            self.weights_ = {name: w.clone() for name, w in net.module_.state_dict().items()}
        elif record["epoch"] - self.epoch_ >= self.patience:
            raise _StopTraining

    def on_train_end(self, net: NeuralNet, **_: Any) -> None:
        net.module_.load_state_dict(self.weights_)


class EpochRecorder(Callback):
    """Collect each epoch's metrics, and pass them to `on_epoch`."""

    def __init__(self, on_epoch: Callable[[int, EpochRecord], object] | None) -> None:
        self.on_epoch = on_epoch
        self.records: list[EpochRecord] = []

    def on_epoch_end(self, net: NeuralNet, **_: Any) -> None:
        record = {
            name: value
            for name, value in net.history[-1].items()
            if name != "batches" and not name.endswith("_best")
        }
        self.records.append(record)
        if self.on_epoch is not None:
            self.on_epoch(record["epoch"], dict(record))


class Trainer(NeuralNet):
    """skorch's `NeuralNet` on a `SegmentDataset`, with a schedule, clipping and mixed precision.

    Parameters
    ----------
    notify_batches : bool
        Send the batch and gradient events to the callbacks. Without them, a step on CUDA does not
        wait for the GPU, and a step on the CPU updates all parameters as one vector.
    """

    def __init__(
        self,
        *args: Any,
        schedule: Schedule,
        clip_norm: float | None,
        notify_batches: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            *args, optimizer=torch.optim.AdamW, optimizer__fused=True, verbose=0, **kwargs
        )
        self.schedule = schedule
        self.clip_norm = clip_norm
        self.notify_batches = notify_batches

    def get_default_callbacks(self) -> list[Callback]:
        return []

    def get_all_learnable_params(self) -> Iterator[tuple[str, Tensor]]:
        """Return the parameters, if possible as one vector of which they become views.

        With separate tensors, the optimiser and the clipping take a fifth of a small network's
        step. cuDNN needs an LSTM's weights in its own buffer, so CUDA keeps them separate.
        """
        self.on_cuda_ = torch.device(self.device).type == "cuda"
        self.vector_ = None
        if self.on_cuda_ or self.notify_batches:
            return super().get_all_learnable_params()
        self.parameters_ = [p for p in self.module_.parameters() if p.requires_grad]
        self.vector_ = nn.utils.parameters_to_vector(self.parameters_).detach()
        nn.utils.vector_to_parameters(self.vector_, self.parameters_)
        return iter([("vector", self.vector_)])

    def get_iterator(self, dataset: SegmentDataset, training: bool = False) -> Any:
        if not training:
            return dataset
        return RandomCrops(dataset, self.batch_size, **self.get_params_for("iterator_train"))

    def partial_fit(self, X: SegmentDataset, y: None = None, **_: Any) -> Trainer:
        self.scaler_ = torch.amp.GradScaler(enabled=self.on_cuda_)
        self.notify("on_train_begin", X=X, y=y)
        with suppress(_StopTraining):
            self.fit_loop(X)
        self.notify("on_train_end", X=X, y=y)
        return self

    def notify(self, method_name: str, **kwargs: Any) -> None:
        """Send an event to every callback, even if an `EarlyStopping` before it ends training."""
        getattr(self, method_name)(self, **kwargs)
        should_stop = False
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                if not isinstance(callback, EarlyStopping):
                    raise
                should_stop = True
        if should_stop:
            raise _StopTraining

    def forward_iter(self, X: SegmentDataset, *_: Any, **__: Any) -> Iterator[Tensor]:
        self.module_.eval()
        yield pool_outputs(self.module_, X.segments, X.rows, select_logits)["logits"]

    def predict(self, X: SegmentDataset) -> np.ndarray:
        """Return class indices or an indicator, for the scorer of a callback."""
        return _decode_logits(torch.cat([batch.cpu() for batch in self.forward_iter(X)]), X.y)

    def run_single_epoch(self, iterator: Any, training: bool, prefix: str, **_: Any) -> None:
        if iterator is None:
            return
        self.module_.train(training)
        loss, logits, y = (
            self._train_epoch(iterator) if training else self._validate_epoch(iterator)
        )
        if not loss.isfinite():
            raise FloatingPointError(
                f"The loss became {float(loss)} in epoch {len(self.history)}; lower learning_rate."
            )
        key = f"{prefix}_loss"
        is_best = all(float(loss) < record[key] for record in self.history.to_list()[:-1])
        metrics = {"loss": float(loss), "loss_best": is_best}
        for name, value in (metrics | _compute_scores(logits.cpu(), y.cpu())).items():
            self.history.record(f"{prefix}_{name}", value)

    def train_step(self, batch: tuple[Tensor, Tensor], **_: Any) -> tuple[Tensor, Tensor, Tensor]:
        x, y = (tensor.to(self.device) for tensor in batch)
        with torch.autocast(x.device.type, enabled=self.on_cuda_):
            layers = compute_layers(self.module_, x)
            loss = self.criterion_(layers, y)
        max_norm = math.inf if self.clip_norm is None else self.clip_norm
        if self.vector_ is None:
            self.optimizer_.zero_grad()
            self.scaler_.scale(loss).backward()
            self.scaler_.unscale_(self.optimizer_)
            if self.notify_batches:
                parameters = list(self.module_.named_parameters())
                self.notify("on_grad_computed", named_parameters=parameters, batch=batch)
            nn.utils.clip_grad_norm_(self.module_.parameters(), max_norm)
        else:
            gradients = torch.autograd.grad(loss, self.parameters_, materialize_grads=True)
            vector = torch.cat([gradient.flatten() for gradient in gradients])
            self.vector_.grad = vector.mul_((max_norm / (vector.norm() + 1e-6)).clamp(max=1))
        self.scaler_.step(self.optimizer_)
        self.scaler_.update()
        return loss.detach(), layers["logits"].detach(), y

    def _train_epoch(self, batches: RandomCrops) -> tuple[Tensor, Tensor, Tensor]:
        steps = []
        param_group = self.optimizer_.param_groups[0]
        for index, batch in enumerate(batches):
            # A constant schedule leaves the learning rate to an LRScheduler callback.
            if self.schedule != "constant":
                epochs = len(self.history) - 1 + (index + 0.5) / len(batches)
                param_group["lr"] = self.lr * self._compute_lr_factor(epochs)
            self._begin_batch(batch, training=True)
            steps.append(self.train_step(batch))
            self._end_batch(batch, *steps[-1][:2], training=True)
        self.history.record("learning_rate", param_group["lr"])
        losses, logits, targets = zip(*steps, strict=True)
        return torch.stack(losses).mean(), torch.cat(logits), torch.cat(targets)

    def _validate_epoch(self, dataset: SegmentDataset) -> tuple[Tensor, Tensor, Tensor]:
        """Score all validation rows as one batch, whose input is `dataset` itself."""
        y = dataset.y
        self._begin_batch((dataset, y), training=False)
        max_count = max(2, _VALIDATION_SEGMENTS // len(dataset))
        outputs = pool_outputs(
            self.module_, dataset.segments, dataset.rows, select_logits, max_count
        )
        loss = compute_cross_entropy(outputs["logits"], y)
        self._end_batch((dataset, y), loss, outputs["logits"], training=False)
        return loss, outputs["logits"], y

    def _begin_batch(self, batch: Any, *, training: bool) -> None:
        if self.notify_batches:
            self.notify("on_batch_begin", batch=batch, training=training)

    def _end_batch(self, batch: Any, loss: Tensor, logits: Tensor, *, training: bool) -> None:
        if self.notify_batches:
            prefix = "train" if training else "valid"
            self.history.record_batch(f"{prefix}_loss", float(loss))
            self.history.record_batch(f"{prefix}_batch_size", len(logits))
            self.notify("on_batch_end", batch=batch, training=training, loss=loss, y_pred=logits)

    def _compute_lr_factor(self, elapsed_epochs: float) -> float:
        if self.schedule == "step":
            return 0.1 ** (elapsed_epochs // 10)
        progress = elapsed_epochs / self.max_epochs
        return min(progress / 0.05, (1 + math.cos(math.pi * progress)) / 2)


@contextmanager
def fork_seeded_rng(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the block, and restore the caller's state afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def _decode_logits(logits: Tensor, y: Tensor) -> np.ndarray:
    """Return predictions in the form of `y`: an indicator or class indices."""
    return ((logits > 0).long() if y.ndim == 2 else logits.argmax(1)).numpy()


def _compute_scores(logits: Tensor, y: Tensor) -> dict[str, float]:
    """Return the accuracy (exact match for an indicator) and macro-F1."""
    predicted, true = (
        values > 0 if y.ndim == 2 else values[:, None] == np.arange(logits.shape[1])
        for values in (_decode_logits(logits, y), y.numpy())
    )
    counts = predicted.sum(axis=0) + true.sum(axis=0)
    f1 = 2 * (predicted & true).sum(axis=0)[counts > 0] / counts[counts > 0]
    accuracy = (predicted == true).all(axis=1).mean()
    return {"accuracy": float(accuracy), "f1": float(f1.mean()) if len(f1) else 1.0}
