"""The one training loop, for every model."""

import logging
import math
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from tqdm.auto import tqdm

from ..evaluation.calibration import fit_calibration
from ..evaluation.metrics import Ranking
from ..evaluation.protocols import LabelledSplit
from ..hub.folder import save_model
from ..models.scoring import autocast
from .batching import Step, TrainingBags
from .checkpoints import load_state, save_state
from .interruption import TrainingInterrupted, deferred_signals
from .memory import release_free_memory
from .optimization import Optimization
from .settings import TrainingSettings

logger = logging.getLogger(__name__)

# Losses are read, and processes agree on the time and on signals, only this often: a GPU must wait for each reading.
REPORT_STEPS = 10
CHECKPOINT_SECONDS = 300
RELEASE_SECONDS = 20  # rare enough that taking the pages again costs little
MAX_VALIDATIONS_ADDED = 20
MAX_COMPILED_SHAPES = 32


@dataclass
class Progress:
    step: int = 0
    sentences: int = 0
    seconds: float = 0.0  # drawing batches and stepping, without validation and saving
    best_score: float = -1.0
    best_step: int = 0
    stale_validations: int = 0
    stopped_by: str | None = None
    history: list[dict[str, float]] = field(default_factory=list)  # one entry for each validation
    recent_losses: list[dict[str, float]] = field(default_factory=list)  # since the last validation


class TrainingLoop:
    def __init__(
        self,
        accelerator: Accelerator,
        model: Any,
        processor: Any,
        bags: TrainingBags,
        validation: LabelledSplit,
        settings: TrainingSettings,
        folder: Path,
    ) -> None:
        self.accelerator, self.processor, self.settings, self.folder = accelerator, processor, settings, folder
        self.bags, self.validation = bags, validation
        self.model = model.to(accelerator.device)
        if model.config.transformer_config:
            if settings.gradient_checkpointing:
                model.gradient_checkpointing_enable({"use_reentrant": False})
            if accelerator.device.type == "cpu":
                # On a CPU, the fused attention has no fast backward pass with dropout.
                next(m for m in model.modules() if hasattr(m, "transformer")).transformer.set_attn_implementation(
                    "eager"
                )
        self.optimization = Optimization(model, settings)
        self.prepared = accelerator.prepare_model(model)
        self.forward = self.prepared
        if settings.compile:
            torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, MAX_COMPILED_SHAPES)
            self.forward = torch.compile(self.prepared, dynamic=False)

        epochs = max(settings.epochs, math.ceil(settings.min_steps / bags.steps_per_epoch))
        self.total_steps = min(epochs * bags.steps_per_epoch, settings.max_steps or 1 << 62)
        self.validation_steps = math.ceil(bags.steps_per_epoch / settings.validations_per_epoch)
        if epochs > settings.epochs:
            self.validation_steps *= math.ceil(epochs / MAX_VALIDATIONS_ADDED)
        self.progress = Progress()
        self.losses: list[dict[str, torch.Tensor]] = []

    def run(self) -> Progress:
        """Train from the folder's saved state, if it has one. The best model ends up in the folder."""
        if state := load_state(self.folder):
            self.optimization.load_state_dict(state)
            self.progress = Progress(**state["progress"])
            logger.info(f"Resuming at step {self.progress.step:,}.")
        accelerator, progress = self.accelerator, self.progress
        steps = self.bags.steps(progress.step, accelerator.device, accelerator.process_index, accelerator.num_processes)
        hidden = None if accelerator.is_main_process else True
        bar = tqdm(desc="Training", total=self.total_steps, initial=progress.step, unit=" steps", disable=hidden)
        saved_at, released_at, started = progress.seconds, progress.seconds, time.perf_counter()
        with bar, deferred_signals() as signalled:
            while not progress.stopped_by:
                self.train_step(next(steps))
                bar.update()
                is_last = progress.step >= self.total_steps
                validate = is_last or progress.step % self.validation_steps == 0
                save = progress.step % (self.settings.checkpoint_steps or 1 << 62) == 0
                stop_now = signalled.is_set() and accelerator.num_processes == 1
                if not (validate or save or stop_now or progress.step % REPORT_STEPS == 0):
                    continue
                bar.set_postfix(self._report_losses(), refresh=False)
                seconds, interrupted = self._agree(time.perf_counter() - started, signalled.is_set())
                progress.seconds += seconds
                if is_last:
                    progress.stopped_by = "max_steps" if progress.step == self.settings.max_steps else "epochs"
                elif self._time_used() >= 1:
                    progress.stopped_by, validate = "max_minutes", True
                if validate:
                    self._validate()
                if validate or save or interrupted or progress.seconds - saved_at > CHECKPOINT_SECONDS:
                    self._save_state()
                    saved_at = progress.seconds
                if interrupted:
                    break
                started = time.perf_counter()
                if progress.seconds - released_at > RELEASE_SECONDS:
                    release_free_memory()
                    released_at = progress.seconds
        if signalled.is_set() or not progress.stopped_by:
            raise TrainingInterrupted(f"Saved at step {progress.step:,}. Run the same command with --resume to go on.")
        return progress

    def accumulate_gradients(self, step: Step) -> None:
        # Seeding each step spares the checkpoint any generator's state.
        key = [self.settings.seed, self.progress.step, self.accelerator.process_index]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        if not self.model.training:
            self.model.train()
        terms: dict[str, torch.Tensor] = {}
        for batch in step.passes:
            with nullcontext() if batch is step.passes[-1] else self.accelerator.no_sync(self.prepared):
                with autocast(self.settings.precision, self.accelerator.device):
                    output = self.forward(**batch)
                self.accelerator.backward(output.loss)
            for name, term in {"loss": output.loss, **(output.loss_terms or {})}.items():
                terms[name] = terms.get(name, 0) + term.detach()
        self.losses.append(terms)

    def train_step(self, step: Step) -> None:
        progress = self.progress
        self.accumulate_gradients(step)
        self.optimization.step(progress.step, max((progress.step + 0.5) / self.total_steps, self._time_used()))
        progress.step += 1
        progress.sentences += step.sentences

    def _time_used(self) -> float:
        return (
            0.0
            if self.settings.max_minutes is None
            else self.progress.seconds / (60 * self.settings.max_minutes or 1e-9)
        )

    def _agree(self, seconds: float, interrupted: bool) -> tuple[float, bool]:
        mine = torch.tensor([[seconds, interrupted]], device=self.accelerator.device)
        longest, any_interrupted = self.accelerator.gather(mine).amax(0).tolist()
        return longest, bool(any_interrupted)

    def _report_losses(self) -> dict[str, float]:
        names = list(self.losses[0])
        means = torch.stack([terms[name] for terms in self.losses for name in names]).view(-1, len(names)).mean(0)
        losses = dict(zip(names, self.accelerator.reduce(means, "mean").tolist(), strict=True))
        self.losses.clear()
        if broken := [name for name, value in losses.items() if not math.isfinite(value)]:
            self._diverged("The loss is" if broken == ["loss"] else f"The loss terms {', '.join(broken[1:])} are")
        self.progress.recent_losses.append(losses)
        self.accelerator.log({f"train/{name}": value for name, value in losses.items()}, self.progress.step)
        return losses

    def _diverged(self, what: str) -> None:
        progress = self.progress
        kept = (
            f"The best model, from step {progress.best_step:,}, stays in {self.folder}." if progress.best_step else ""
        )
        raise FloatingPointError(
            f"{what} not finite at step {progress.step:,}: training diverged. Lower learning_rate "
            f"({self.settings.learning_rate:g}), or set max_grad_norm or --precision fp32. {kept}".strip()
        )

    def _validate(self) -> None:
        progress, model = self.progress, self.optimization.evaluated_model.eval()
        model.config.calibration = None
        scores = self.validation.score(model, self.settings.precision)
        if not np.isfinite(scores).all():
            self._diverged("The validation scores are")
        score = Ranking.of(scores, self.validation.labels, sum(self.validation.missed.values())).average_precision()

        losses = {
            name: float(np.mean([row[name] for row in progress.recent_losses])) for name in progress.recent_losses[0]
        }
        progress.recent_losses.clear()
        epoch = progress.step / self.bags.steps_per_epoch
        progress.history.append(
            {"step": progress.step, "epoch": epoch, **losses, "validation_average_precision": score}
        )
        self.accelerator.log({"validation/average_precision": score}, progress.step)
        terms = ", ".join(f"{name} {value:.3f}" for name, value in losses.items())
        logger.info(f"Epoch {epoch:.3g}: {terms}; validation average precision {score:.4f}")

        progress.stale_validations = 0 if score > progress.best_score else progress.stale_validations + 1
        # On a tie the later weights win: a small split can be ranked perfectly long before scores are confident.
        if score >= progress.best_score:
            progress.best_score, progress.best_step = score, progress.step
            self._save_best(model, scores)
        if progress.stale_validations == self.settings.patience:
            progress.stopped_by = progress.stopped_by or "patience"

    def _save_best(self, model: Any, scores: np.ndarray) -> None:
        labels = self.validation.labels
        if self.settings.calibrate:
            model.config.calibration = fit_calibration(scores, labels)
            scores = model.calibrated(torch.from_numpy(scores)).numpy()
        model.config.threshold = Ranking.of(scores, labels).best_threshold()
        if self.accelerator.is_main_process:
            save_model(model, self.processor, self.folder)

    def _save_state(self) -> None:
        if self.accelerator.is_main_process:
            save_state(self.folder, {**self.optimization.state_dict(), "progress": asdict(self.progress)})
        self.accelerator.wait_for_everyone()
