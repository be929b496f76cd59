"""The model under training: its loss, its updates and its files."""

import io
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.files import write_atomically
from stepeval_ext.judges.local import adapters
from stepeval_ext.judges.local.chat import Chat, TooLongError, load_network
from stepeval_ext.tools.judge_training.training.recipe import Recipe
from stepeval_ext.tools.judge_training.training.stages import Lesson

_MOST_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Loss:
    mean: float | None
    """For each token of the replies. None if no lesson fitted."""
    too_long: int


class Learner:
    def __init__(self, recipe: Recipe, model: LocalModel, chat: Chat) -> None:
        self._chat, self._model = chat, model
        self._most_tokens = min(recipe.max_tokens, chat.most_tokens)
        network = load_network(model, chat)
        # Activations are worked out again in the backward pass, to fit a 7B model on one card.
        network.activation_checkpointing_enable()
        network.disable_input_require_grads()  # or the frozen audio encoder is differentiated too
        torch.manual_seed(recipe.seed)
        self._network = peft.get_peft_model(network, _lora(recipe, network))
        self._weights = {n: w for n, w in self._network.named_parameters() if w.requires_grad}
        self.begin_stage()

    def begin_stage(self) -> None:
        self._optimizer = torch.optim.AdamW(self._weights.values(), weight_decay=0)

    def fits(self, lesson: Lesson) -> bool:
        return self._encoded(lesson) is not None

    def learn(self, batch: Sequence[Lesson], rate: float, seed: int) -> Loss:
        """One update. Lessons pass one at a time, so the batch's size costs no memory."""
        torch.manual_seed(seed)
        self._network.train()
        self._optimizer.zero_grad()
        loss = self._loss(batch)
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        if loss.mean is not None:
            norm = torch.nn.utils.clip_grad_norm_(self._weights.values(), _MOST_GRADIENT_NORM)
            if not torch.isfinite(norm + loss.mean):
                raise InputError(
                    "The loss is no longer a number. Train into a new output with a lower "
                    "learning_rate, or with a model whose weights are not float16."
                )
            self._optimizer.step()
        return loss

    def validate(self, lessons: Sequence[Lesson]) -> Loss:
        self._network.eval()
        with torch.no_grad():
            return self._loss(lessons)

    def snapshot(self, notes: str) -> bytes:
        weights = {name: weight.detach() for name, weight in self._weights.items()}
        state = {"notes": notes, "weights": weights, "optimizer": self._optimizer.state_dict()}
        torch.save(state, buffer := io.BytesIO())
        return buffer.getvalue()

    def restore(self, path: Path) -> str:
        """Gives the snapshot's notes."""
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            with torch.no_grad():
                for name, weight in self._weights.items():
                    weight.copy_(state["weights"][name])
            self._optimizer.load_state_dict(state["optimizer"])
            return str(state["notes"])
        except Exception as error:
            raise InputError(
                f"{path} cannot be read ({type(error).__name__}). Restore it from a copy, or "
                "delete it to start again."
            ) from error

    def save_adapter(self, folder: Path) -> None:
        # peft would write the model's path on this machine.
        self._network.peft_config["default"].base_model_name_or_path = self._model.name
        with tempfile.TemporaryDirectory() as scratch:
            self._network.save_pretrained(scratch, save_embedding_layers=False)
            for name in (adapters.WEIGHTS, adapters.CONFIG):
                write_atomically(folder / name, Path(scratch, name).read_bytes())

    def _loss(self, lessons: Sequence[Lesson]) -> Loss:
        total, tokens, too_long = 0.0, 0, 0
        for lesson in lessons:
            if (encoded := self._encoded(lesson)) is None:
                too_long += 1
                continue
            inputs, reply = encoded
            loss = self._reply_loss(inputs, reply)
            if loss.requires_grad:
                loss.backward()
            total, tokens = total + loss.item(), tokens + len(reply)
        for weight in self._weights.values() if torch.is_grad_enabled() else ():
            if weight.grad is not None:
                weight.grad /= tokens
        return Loss(total / tokens if tokens else None, too_long)

    def _encoded(self, lesson: Lesson) -> tuple[Any, list[int]] | None:
        """None if it is too long. A reply cut to fit would teach the model not to stop."""
        try:
            inputs, reply = self._chat.prompt(lesson.parts), self._chat.reply_tokens(lesson.reply)
        except TooLongError:
            return None
        fits = inputs["input_ids"].shape[1] + len(reply) <= self._most_tokens
        return (inputs, reply) if fits else None

    def _reply_loss(self, inputs: Any, reply: list[int]) -> Any:
        """Summed over the reply alone."""
        asked = inputs["input_ids"].shape[1]
        inputs["input_ids"] = torch.cat([inputs["input_ids"], torch.tensor([reply])], dim=1)
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        inputs = inputs.to(self._network.device)
        logits = self._network(**inputs, use_cache=False).logits[0, asked - 1 : -1]
        wanted = inputs["input_ids"][0, asked:]
        return torch.nn.functional.cross_entropy(logits.float(), wanted, reduction="sum")


def _lora(recipe: Recipe, network: Any) -> Any:
    """The audio encoder has layers of the same names, and stays as it is."""
    layers = {
        name.rpartition(".")[2]
        for name, layer in network.named_modules()
        if "language_model." in name and isinstance(layer, torch.nn.Linear)
    }
    if unknown := [name for name in recipe.lora_modules if name not in layers]:
        raise InputError(
            f"lora_modules has '{unknown[0]}', which is no layer of the language model. Choose "
            f"from: {', '.join(sorted(layers))}."
        )
    return peft.LoraConfig(
        r=recipe.lora_rank,
        lora_alpha=recipe.lora_alpha,
        lora_dropout=recipe.lora_dropout,
        target_modules=rf".*language_model\..*\b({'|'.join(recipe.lora_modules)})",
    )
