"""A stand-in for the Step-Audio-Edit benchmark's folder, with texts, prompts and audio of our own.

It has the real one's files, labels and numbers of rows: eight speakers, with 50 rows for each
speaker and label. The speakers of a language share their texts.
"""

import json

import numpy as np
import soundfile

from tests.support.benchmark import FILES, REPOSITORY, write_jsonl

EMOTIONS = "happy angry sad fear surprised".split()
STYLES = "generous act_coy child exaggerated recite older whisper".split()
TAGS = (
    "[Breathing] [Laughter] [Surprise-oh] [Confirmation-en] [Uhm] [Surprise-ah] [Surprise-wa] "
    "[Sigh] [Question-ei] [Dissatisfaction-hnn]"
).split()
LABELS = {"emotion": EMOTIONS, "style": STYLES, "paralinguistic": TAGS}
# As in the real names, some are only digits and some hold the dash that separates an id's parts.
SPEAKERS = {
    **dict.fromkeys(["Z01_a-b", "Z02_a-b", "Z03_a-b", "Z04_a-b"], "zh"),
    **dict.fromkeys(["101", "2002", "30003", "4-44-0004"], "en"),
}
TEXTS_PER_LABEL = 50
SPEECH = sorted((REPOSITORY / "stepeval_ext" / "trial_clips").glob("*.flac"))
"""Six short clips of one voice, for tests that need any speech."""

_TEXTS = {
    "en": "Parcel {} is here,{} so open the door.",
    "zh": "第{}号包裹到了，{}请把门打开。",
}
_PROMPTS = {
    "emotion": {
        "labels": ["natural", *EMOTIONS],
        "prompt": f"Which emotion is in the voice: natural, {', '.join(EMOTIONS)}? Reply in JSON.",
    },
    "style": {
        "labels": STYLES,
        "prompt": f"Which style is the speech in: {', '.join(STYLES)}? Reply in JSON.",
    },
    "paralinguistic": {
        "tag_map": {tag: f"[声音{n}]" for n, tag in enumerate(["[Cough]", *TAGS])},
        "prompt_template": "The clip should say `{translated_generated_text}`.\n"
        "{checklist_for_prompt}\nRate its sounds with 1, 2 or 3.",
    },
}
_CHECKLIST = {
    "at_start": "Is {tag} at the start?",
    "after_context": "Is {tag} after '{context}'?",
    "line": "{number}: {check}",
    "no_tags": "There is nothing to check.",
}


def write_benchmark(folder):
    (folder / "script").mkdir(parents=True)
    for name, content in {"gemini_prompt": _PROMPTS, "checklist": _CHECKLIST}.items():
        (folder / "script" / f"{name}.json").write_text(json.dumps(content))
    voices = {speaker: _write_voice(folder, speaker, n) for n, speaker in enumerate(SPEAKERS)}
    for subset, name in FILES.items():
        write_jsonl(folder / "data" / f"{name}.jsonl", _rows(subset, voices))
    return folder


def _write_voice(folder, speaker, number):
    """Each speaker's differs, and has a version of over ten seconds, as cloning services need."""
    samples, rate = soundfile.read(SPEECH[number % len(SPEECH)], dtype="int16")
    samples = np.pad(samples, (0, number))
    path = f"prompt_audios/{speaker}.{'flac' if speaker == '4-44-0004' else 'wav'}"
    (folder / "prompt_audios").mkdir(exist_ok=True)
    soundfile.write(folder / path, samples, rate)
    long = np.resize(samples, 11 * rate)
    soundfile.write(folder / "prompt_audios" / f"long_{speaker}.wav", long, rate)
    return path


def _rows(subset, voices):
    for speaker, lang in SPEAKERS.items():
        for place, label in enumerate(LABELS[subset]):
            for n in range(TEXTS_PER_LABEL):
                ending = {"emotion": n, "style": "idx", "paralinguistic": f"{n:03}"}[subset]
                # As in the real rows, one text comes twice for the same speaker and label.
                repeated = (lang, place, n) == ("en", 0, TEXTS_PER_LABEL - 1)
                number = place * TEXTS_PER_LABEL + n - repeated
                yield {
                    "id": f"{label}-{speaker}-{ending}",
                    "speaker": speaker,
                    "gen_text": _TEXTS[lang].format(number, f" {label}" * (label in TAGS)),
                    "prompt_audio": voices[speaker],
                    "prompt_text": f"This is the voice of {speaker}.",
                    "lang": lang,
                    "task": FILES[subset],
                    "task_sub": label,
                }
