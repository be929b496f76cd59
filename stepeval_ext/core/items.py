"""What a benchmark asks a system to say, and the requests that it makes of the system."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from stepeval_ext.core.digests import digest

Iteration = int | None
"""0 is the first clip and N its Nth edit. None is the only iteration of an unnumbered set."""
TEXT_LABEL = "label of the words"
"""A key of `details`, for a row that asks for another label than its words suggest."""


@dataclass(frozen=True, slots=True)
class Clip:
    """An audio file that was read to its end and is valid."""

    path: Path
    sha256: str
    seconds: float
    size: int
    """The size of the file, in bytes."""


@dataclass(frozen=True, slots=True)
class Item:
    """One row of a benchmark."""

    id: str
    text: str
    lang: str
    speaker: str
    label: str
    """What the clip should be heard as: an emotion, a style or a tag."""
    voice_audio: Path | None = None
    voice_text: str | None = None
    details: Mapping[str, str] = field(default_factory=dict, hash=False)
    """A suite's further fields, by the names that a reader should see."""
    inputs: Mapping[str, Clip] = field(default_factory=dict, hash=False)
    """The recordings that come with it, by name, such as the `original` to be edited."""

    @property
    def text_label(self) -> str:
        """The label that the text was chosen for. Texts are sampled by language and by this."""
        return self.details.get(TEXT_LABEL, self.label)

    @property
    def what_is_asked(self) -> str:
        """The label and the details, for whoever compares two clips. Counts are left out."""
        # The label of the words is not asked for, and would lead a judge to it.
        fields = {"label": self.label, **self.details, TEXT_LABEL: ""}.items()
        return "\n".join(f"{name}: {text}" for name, text in fields if text and not text.isdigit())

    def content(self) -> list[object]:
        fixed = [self.id, self.text, self.lang, self.speaker, self.label, self.voice_text or ""]
        sounds = {name: clip.sha256 for name, clip in self.inputs.items()}
        return [*fixed, *([dict(self.details), sounds] if self.details or sounds else [])]


@dataclass(frozen=True)
class ItemSet:
    """All the rows of a task, in the order that `--limit` takes them."""

    items: Sequence[Item]
    subset_names: tuple[str, ...]
    """What users call this subset in a folder's name or a manifest's `task`."""
    long_voices: Callable[[], Mapping[Path, Path]] = dict
    """Gets a longer recording of each voice that has one, for services that clone from it."""
    listed_clips: Callable[[Path], Mapping[str, Path] | None] = lambda manifest: None
    """Reads a list of clips in the benchmark's own format, by id. None if the file is not one."""
    interleaved: bool = False
    """Whether the first N items are a balanced sample, for any N."""
    splits: tuple[str, ...] = ()
    """For ids of the form SPLIT-NAME. Such a row's clip may also be `SPLIT/wavs/NAME.wav`."""
    result_clips: Callable[[Path], Iterable[tuple[str, Path]]] = lambda folder: ()
    """Finds the id and path of each clip in a folder of results in the benchmark's own layout."""
    get_recordings: Callable[[Sequence[Item]], None] = lambda items: None
    """Downloads and checks the recordings of some rows, if there are too many to do so for all."""

    @property
    def content_digest(self) -> str:
        """A hash of the rows. It does not depend on where or how their file was saved."""
        return digest([item.content() for item in sorted(self.items, key=lambda item: item.id)])


@dataclass(frozen=True, kw_only=True)
class Request:
    """The fields of every call to a system. One that a suite does not use is None."""

    id: str
    text: str
    lang: str
    voice_audio: str | None
    voice_text: str | None
    seed: int
    instruction: str | None = None

    AUDIO_FIELDS: ClassVar = ("voice_audio", "audio", "question_audio")


@dataclass(frozen=True, kw_only=True)
class GenerateRequest(Request):
    question_audio: str | None = None
    context: str | None = None
    kind: str | None = None
    target: str | None = None
    """With `kind`, what `instruction` or the text's tags ask for, as a label."""


@dataclass(frozen=True, kw_only=True)
class EditRequest(Request):
    audio: str
    audio_text: str
    kind: str
    target: str
    iteration: int


def plain_request(item: Item, iteration: int = 0) -> GenerateRequest:
    """Build a request for the item's text in its voice. The seed is the same in every run."""
    return GenerateRequest(
        id=item.id,
        text=item.text,
        lang=item.lang,
        voice_audio=str(item.voice_audio) if item.voice_audio else None,
        voice_text=item.voice_text,
        seed=int(digest([item.id, iteration])[:7], 16),
    )
