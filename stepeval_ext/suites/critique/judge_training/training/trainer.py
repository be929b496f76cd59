"""The model under training: its loss, its updates and its files.

This does not use `transformers.Trainer`, which cannot read `checkpoint.pt`, and whose checkpoint
is several files that a kill can leave incomplete.
"""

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
from stepeval_ext.judges import audio_lm
from stepeval_ext.judges.local import TooLongError
from stepeval_ext.suites.critique.judge_training.training.config import TrainingConfig
from stepeval_ext.suites.critique.judge_training.training.stages import TrainingExample

_MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Loss:
    mean: float | None
    """The mean over the replies' tokens. None if every example was too long."""
    too_long: int


class Trainer:
    def __init__(
        self, config: TrainingConfig, model: LocalModel, chat: audio_lm.ChatProcessor
    ) -> None:
        self._chat, self._model = chat, model
        self._max_tokens = min(config.max_tokens, chat.max_tokens)
        network = audio_lm.load_network(model, chat)
        # Recompute activations in the backward pass, so that a 7B model fits on one GPU.
        network.activation_checkpointing_enable()
        network.disable_input_require_grads()  # the frozen audio encoder needs no gradients
        torch.manual_seed(config.seed)
        self._network = peft.get_peft_model(network, _lora_config(config, network))
        self._weights = {n: w for n, w in self._network.named_parameters() if w.requires_grad}
        self.begin_stage()

    def begin_stage(self) -> None:
        self._optimizer = torch.optim.AdamW(self._weights.values(), weight_decay=0)

    def fits(self, example: TrainingExample) -> bool:
        return self._encode(example) is not None

    def step(self, batch: Sequence[TrainingExample], learning_rate: float, seed: int) -> Loss:
        """Make one update. Examples pass one at a time, so a larger batch needs no more memory."""
        torch.manual_seed(seed)
        self._network.train()
        self._optimizer.zero_grad()
        loss = self._loss(batch)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        if loss.mean is not None:
            norm = torch.nn.utils.clip_grad_norm_(self._weights.values(), _MAX_GRADIENT_NORM)
            if not torch.isfinite(norm + loss.mean):
                raise InputError(
                    "The loss is not finite. Train into a new output with a lower "
                    "learning_rate, or with a model whose weights are not float16."
                )
            self._optimizer.step()
        return loss

    def validate(self, examples: Sequence[TrainingExample]) -> Loss:
        self._network.eval()
        with torch.no_grad():
            return self._loss(examples)

    def checkpoint(self, log_json: str) -> bytes:
        weights = {name: weight.detach() for name, weight in self._weights.items()}
        state = {"notes": log_json, "weights": weights, "optimizer": self._optimizer.state_dict()}
        torch.save(state, buffer := io.BytesIO())
        return buffer.getvalue()

    def restore(self, path: Path) -> str:
        """Load the weights and the optimizer. Returns the log that was saved with them."""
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
        with tempfile.TemporaryDirectory() as temporary:
            self._network.save_pretrained(temporary, save_embedding_layers=False)
            for name in (audio_lm.ADAPTER_WEIGHTS, audio_lm.ADAPTER_CONFIG):
                write_atomically(folder / name, Path(temporary, name).read_bytes())

    def _loss(self, examples: Sequence[TrainingExample]) -> Loss:
        total, tokens, too_long = 0.0, 0, 0
        for example in examples:
            if (encoded := self._encode(example)) is None:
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

    def _encode(self, example: TrainingExample) -> tuple[Any, list[int]] | None:
        """Return the inputs and the reply's tokens, or None if they are too long.

        A truncated reply would teach the model not to stop.
        """
        try:
            inputs, reply = self._chat.prompt(example.parts), self._chat.reply_tokens(example.reply)
        except TooLongError:
            return None
        fits = inputs["input_ids"].shape[1] + len(reply) <= self._max_tokens
        return (inputs, reply) if fits else None

    def _reply_loss(self, inputs: Any, reply: list[int]) -> Any:
        """Return the cross-entropy, summed over the reply's tokens only."""
        prompt_tokens = inputs["input_ids"].shape[1]
        inputs["input_ids"] = torch.cat([inputs["input_ids"], torch.tensor([reply])], dim=1)
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        inputs = inputs.to(self._network.device)
        logits = self._network(**inputs, use_cache=False).logits[0, prompt_tokens - 1 : -1]
        targets = inputs["input_ids"][0, prompt_tokens:]
        return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum")


def _lora_config(config: TrainingConfig, network: Any) -> Any:
    """Target the language model only. The audio encoder has layers of the same names."""
    layers = {
        name.rpartition(".")[2]
        for name, layer in network.named_modules()
        if "language_model." in name and isinstance(layer, torch.nn.Linear)
    }
    if unknown := [name for name in config.lora_modules if name not in layers]:
        raise InputError(
            f"lora_modules has '{unknown[0]}', which is not a layer of the language model. Choose "
            f"from: {', '.join(sorted(layers))}."
        )
    return peft.LoraConfig(
        r=config.lora_rank,
        lora_alpha=config.lora_alpha,
        lora_dropout=config.lora_dropout,
        target_modules=rf".*language_model\..*\b({'|'.join(config.lora_modules)})",
    )
