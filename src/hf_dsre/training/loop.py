"""The one training loop, for every model."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Event

import numpy as np
import torch
from accelerate import Accelerator

from ..evaluation.metrics import Ranking
from ..evaluation.protocols import calibrate, choose_threshold
from ..evaluation.splits import Split
from ..hub.folder import save_model
from ..models.devices import autocast, pass_size, repeatable, resolve_precision
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.processing_relation import RelationProcessor
from ..models.scoring import Scorer
from ..runtime.interruption import TrainingInterrupted, deferred_signals
from ..runtime.memory import release_free_memory
from ..runtime.progress import progress_bar
from .batching import Batch, Examples, Step, Worker
from .checkpoints import load_state, save_state
from .optimization import Optimization
from .settings import TrainingSettings

logger = logging.getLogger(__name__)

# Losses are read, and processes agree on the time and on signals, only this often: a GPU must wait for each reading.
REPORT_STEPS = 10
CHECKPOINT_SECONDS = 300
RELEASE_SECONDS = 20  # rare enough that taking the pages again costs little
MAX_VALIDATIONS_ADDED = 20
WORD_TOKENS, TRANSFORMER_TOKENS = 32768, 4096  # in a pass, on a CPU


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


class Schedule:
    """Which steps are followed by what."""

    def __init__(self, settings: TrainingSettings, steps_per_epoch: int) -> None:
        self.settings = settings
        epochs = max(settings.epochs, math.ceil(settings.min_steps / steps_per_epoch))
        self.total_steps = min(epochs * steps_per_epoch, settings.max_steps or epochs * steps_per_epoch)
        self.validation_steps = math.ceil(steps_per_epoch / settings.validations_per_epoch)
        if epochs > settings.epochs:
            self.validation_steps *= math.ceil(epochs / MAX_VALIDATIONS_ADDED)

    def validates(self, step: int) -> bool:
        return step >= self.total_steps or step % self.validation_steps == 0

    def saves(self, step: int) -> bool:
        interval = self.settings.checkpoint_steps
        return self.validates(step) or (interval is not None and step % interval == 0)

    def pauses(self, step: int) -> bool:
        return self.saves(step) or step % REPORT_STEPS == 0

    def time_used(self, seconds: float) -> float:
        """The share of `max_minutes`."""
        minutes = self.settings.max_minutes
        if minutes is None:
            return 0.0
        return seconds / (60 * minutes) if minutes else float(seconds > 0)

    def end_reached(self, progress: Progress) -> str | None:
        """The setting that ends the run here, if one does."""
        if progress.step >= self.total_steps:
            return "max_steps" if progress.step == self.settings.max_steps else "epochs"
        return "max_minutes" if self.time_used(progress.seconds) >= 1 else None


class TrainingLoop:
    def __init__(
        self,
        accelerator: Accelerator,
        model: RelationPreTrainedModel,
        processor: RelationProcessor,
        bags: Examples,
        validation: Split,
        settings: TrainingSettings,
        folder: Path,
    ) -> None:
        self.accelerator, self.processor, self.settings, self.folder = accelerator, processor, settings, folder
        self.bags, self.validation = bags, validation
        self.model = model.to(accelerator.device)
        for transformer in model.transformers():
            if settings.gradient_checkpointing:
                transformer.activation_checkpointing_enable({"use_reentrant": False})
            if accelerator.device.type == "cpu":  # there, the fused attention has no fast backward pass with dropout
                transformer.set_attn_implementation("eager")
        self.optimization = Optimization(model, settings)
        self.prepared = accelerator.prepare_model(model)
        device = accelerator.device
        usual_tokens = pass_size(TRANSFORMER_TOKENS if model.transformers() else WORD_TOKENS, device)
        max_tokens = settings.max_batch_tokens or usual_tokens
        self.worker = Worker(device, max_tokens, accelerator.process_index, accelerator.num_processes)

        self.schedule = Schedule(settings, bags.steps_per_epoch)
        self.stages = model.stages()
        self.first_stage_steps = self.stages.first_epochs * bags.steps_per_epoch
        self.progress = Progress()
        self.losses: list[dict[str, torch.Tensor]] = []
        self.saved_at = self.released_at = 0.0  # in `progress.seconds`

    def run(self) -> Progress:
        """Train from the folder's saved state, if it has one. The best model ends up in the folder."""
        self._resume()
        progress = self.progress
        steps = self.bags.steps(progress.step, self.worker)
        bar = progress_bar("Training", "steps", total=self.schedule.total_steps, initial=progress.step)
        with bar, repeatable(self.worker.device), deferred_signals() as signalled:
            interrupted = False
            while not (progress.stopped_by or interrupted):
                started = time.perf_counter()
                self._train_until_pause(steps, signalled)
                bar.set_postfix(self._report_losses(), refresh=False)
                bar.update(progress.step - bar.n)
                self._release_memory_if_due()
                seconds, interrupted = self._agree(time.perf_counter() - started, signalled.is_set())
                progress.seconds += seconds
                self._validate_and_save_if_due(interrupted)
        if interrupted or signalled.is_set():
            raise TrainingInterrupted(f"Saved at step {progress.step:,}. Run the same command with --resume to go on.")
        return progress

    def _resume(self) -> None:
        if state := load_state(self.folder):
            self.optimization.load_state_dict(state)
            self.progress = Progress(**state["progress"])
            self.saved_at = self.released_at = self.progress.seconds
            logger.info(f"Resuming at step {self.progress.step:,}.")

    def _train_until_pause(self, steps: Iterator[Step], signalled: Event) -> None:
        # Several processes must pause at the same step, so only one that is alone may answer a signal at once.
        is_alone = self.accelerator.num_processes == 1
        for step in steps:
            self.train_step(step)
            if self.schedule.pauses(self.progress.step) or (is_alone and signalled.is_set()):
                return

    def _release_memory_if_due(self) -> None:
        if self.progress.seconds - self.released_at > RELEASE_SECONDS:
            release_free_memory()
            self.released_at = self.progress.seconds

    def _validate_and_save_if_due(self, interrupted: bool) -> None:
        progress = self.progress
        progress.stopped_by = self.schedule.end_reached(progress)
        if progress.stopped_by or self.schedule.validates(progress.step):
            self._validate()
        is_overdue = progress.seconds - self.saved_at > CHECKPOINT_SECONDS
        if progress.stopped_by or interrupted or is_overdue or self.schedule.saves(progress.step):
            self._save_state()
            self.saved_at = progress.seconds

    def accumulate_gradients(self, step: Step) -> None:
        # Seeding each step spares the checkpoint any generator's state.
        key = [self.settings.seed, self.progress.step, self.accelerator.process_index]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        if not self.model.training:
            self.model.train()
        sums: dict[str, torch.Tensor] = {}
        for batch in step.passes:
            with nullcontext() if batch is step.passes[-1] else self.accelerator.no_sync(self.prepared):
                losses = self._losses(batch)
                self.accelerator.backward(losses["loss"])
            for name, loss in losses.items():
                sums[name] = sums.get(name, 0) + loss.detach()
        self.losses.append(sums)

    def _losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        with autocast(self.settings.precision, self.accelerator.device):
            output = self.prepared(**batch)
        return {"loss": output.loss, **(output.loss_terms or {})}

    def train_step(self, step: Step) -> None:
        progress = self.progress
        self.accumulate_gradients(step)
        steps_used = (progress.step + 0.5) / self.schedule.total_steps
        rate_factor = 1.0 if progress.step < self.first_stage_steps else self.stages.second_rate
        self.optimization.step(progress.step, max(steps_used, self.schedule.time_used(progress.seconds)), rate_factor)
        progress.step += 1
        progress.sentences += step.sentences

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
        scorer = Scorer(model, self.processor, resolve_precision(self.settings.precision, model.device))
        scores = calibrate(self.validation, scorer) if self.settings.calibrate else self.validation.score(scorer)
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

        is_hopeful = score > progress.best_score or progress.step <= self.first_stage_steps
        progress.stale_validations = 0 if is_hopeful else progress.stale_validations + 1
        # On a tie the later weights win: a small split can be ranked perfectly long before scores are confident.
        if score >= progress.best_score:
            progress.best_score, progress.best_step = score, progress.step
            self._save_best(model, scores)
        if progress.stale_validations == self.settings.patience:
            progress.stopped_by = progress.stopped_by or "patience"

    def _save_best(self, model: RelationPreTrainedModel, scores: np.ndarray) -> None:
        model.config.threshold = choose_threshold(self.validation, scores, self.settings.calibrate)
        if self.accelerator.is_main_process:
            save_model(model, self.processor, self.folder)

    def _save_state(self) -> None:
        if self.accelerator.is_main_process:
            save_state(self.folder, {**self.optimization.state_dict(), "progress": asdict(self.progress)})
        self.accelerator.wait_for_everyone()
