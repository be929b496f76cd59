"""How a system is asked for clips under each of the paper's four protocols."""

from dataclasses import dataclass, replace

from stepeval_ext.sdk import (
    Clip,
    EditRequest,
    GenerateRequest,
    GenerationProtocol,
    InputError,
    Item,
    TaskContext,
    plain_request,
    without_tags,
)
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, read_options
from stepeval_ext.suites.step_audio_edit.tags import with_sound_words


def clone_then_edit(context: TaskContext) -> GenerationProtocol:
    subset, protocol = read_options(context).subset, context.settings.protocol
    if protocol != "substituted":
        return CloneThenEdit(subset, protocol, (0, 1) if subset == PARALINGUISTIC else (0, 1, 2, 3))
    if subset != PARALINGUISTIC:
        raise InputError(
            f"protocol=substituted replaces tags, and {context.name} has none. Give it to that "
            "one task: step_audio_edit_paralinguistic.protocol=substituted."
        )
    return CloneThenEdit(subset, protocol, (0,))


@dataclass(frozen=True)
class CloneThenEdit:
    """Clones the voice at iteration 0, and edits the previous clip at each later iteration.

    The wording of a request is in the key of its clip, so a change makes users pay again.
    """

    subset: str
    protocol: str
    iterations: tuple[int, ...]

    def request(
        self, item: Item, iteration: int, previous: Clip | None
    ) -> GenerateRequest | EditRequest:
        return self._edit(item, iteration, previous) if previous else self._clone(item)

    def _clone(self, item: Item) -> GenerateRequest:
        plain = plain_request(item)
        if self.protocol == "substituted":
            return replace(plain, text=with_sound_words(item.text, item.lang))
        if self.protocol != "instructed":
            return replace(plain, text=without_tags(item.text))
        with_target = replace(plain, kind=self.subset, target=item.label)
        if self.subset == PARALINGUISTIC:
            return with_target
        instruction = f"Speak with this {self.subset}: {item.label}."
        return replace(with_target, text=without_tags(item.text), instruction=instruction)

    def _edit(self, item: Item, iteration: int, previous: Clip) -> EditRequest:
        plain, words = plain_request(item, iteration), without_tags(item.text)
        fixed = self.protocol == "prompt_fixed"
        return EditRequest(
            id=item.id,
            text=item.text,
            lang=item.lang,
            voice_audio=plain.voice_audio if fixed else str(previous.path),
            voice_text=item.voice_text if fixed else words,
            seed=plain.seed,
            instruction=(
                f"Add the sound {item.label} where the text marks it."
                if self.subset == PARALINGUISTIC
                else f"Change the {self.subset} to {item.label}, and keep the words and the voice."
            ),
            audio=str(previous.path),
            audio_text=words,
            kind=self.subset,
            target=item.label,
            iteration=iteration,
        )
