"""A row's voice prompt, under the names that other toolkits give it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from stepeval_ext.io.manifests import is_audio_name
from stepeval_ext.io.rows import Row, normalize_name

_AUDIO_NAMES = (
    "ref_audio ref_audio_path ref_wav ref_wav_path ref_file prompt_audio_path prompt_wav_path "
    "prompt_speech audio_prompt audio_prompt_path spk_audio_prompt speaker_wav".split()
)
_TEXT_NAMES = ("ref_text", "prompt_transcript", "prompt_transcription")
_ABOUT_THE_VOICE = re.compile(r"pro?mp?t|(?<![a-z])ref|voi?ce|speaker|spk|clone|参考|提示|音色")
_ABOUT_WORDS = re.compile(r"te?xt|transcri|文本")


def with_voice_fields(rows: Sequence[Row], audio: str, text: str) -> Sequence[Row]:
    """Return the rows with their voice prompts in the suite's own fields.

    If no row has one of those fields, it is taken from another toolkit's name. Failing that, a
    field that looks like it is an error, since the run would otherwise go on without the prompt.

    Args:
        rows: All the rows of a file.
        audio: The suite's name for the prompt's recording.
        text: Its name for what the recording says.
    """
    rows = _with_field(rows, audio, _AUDIO_NAMES, lambda name, value: _holds_audio(value))
    if not any(row.text(audio) for row in rows):
        return rows
    return _with_field(rows, text, _TEXT_NAMES, lambda name, _: bool(_ABOUT_WORDS.search(name)))


def _with_field(
    rows: Sequence[Row],
    field: str,
    other_names: Sequence[str],
    looks_like_it: Callable[[str, object], bool],
) -> Sequence[Row]:
    if any(row.text(field) for row in rows):
        return rows
    renamed = [_renamed(row, field, other_names) for row in rows]
    if any(row.text(field) for row in renamed):
        return renamed
    for row in rows:
        for written, value in row.fields.items():
            name = normalize_name(written)
            given = value and value == value and str(value).strip()  # pandas writes NaN
            if given and _ABOUT_THE_VOICE.search(name) and looks_like_it(name, value):
                raise row.error(
                    f"'{written}' is not read, and no row has '{field}'. If it belongs to the "
                    f"voice prompt, give it as text under '{field}'. If not, remove it."
                )
    return rows


def _renamed(row: Row, field: str, other_names: Sequence[str]) -> Row:
    given = {name: value for name in other_names if (value := row.text(name))}
    if len(set(given.values())) > 1:
        raise row.error(f"{' and '.join(given)} both give '{field}'. Keep one.")
    others = {name: value for name, value in row.fields.items() if normalize_name(name) != field}
    return replace(row, fields=others | {field: next(iter(given.values()), None)})


def _holds_audio(value: object) -> bool:
    """Check for a recording's name: alone, in a list, or in an object as `datasets` writes it."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(each, str) and is_audio_name(each.strip()) for each in (value, *inner))
