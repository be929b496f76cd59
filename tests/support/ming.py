"""Made-up copies of Ming-Freeform-Audio-Edit in upstream's layout."""

import shutil
from pathlib import Path

from stepeval_ext.suites.ming_edit.kinds import FOLDERS, WORD_EDITS
from tests.support.cloning import VOICE, append

HEADER = "file_name|path|instruction|original_text|edited_text"
PROMPTS = {"emotion": 'Name the "emotion".', "dialect": "哪种方言？\n请回答。"}


def add_row(kind, name, instruction, before, after=None, lang="en", set_name="full"):
    """Adds a row to the folder `copy`. Its recording is real speech, unless it exists already."""
    stem = kind + "_basic" * (set_name == "basic") if kind in WORD_EDITS else FOLDERS[kind]
    path = Path(f"copy/meta/{FOLDERS[kind]}/meta_{lang}_{stem}.csv")
    if not path.exists() and kind != "dialect":  # upstream's list of dialects has no header
        append(path, HEADER)
    append(path, f"{name}|wavs/{name}.wav|{instruction}|{before}|{after or before}")
    if not (recording := Path(f"copy/wavs/{name}.wav")).exists():
        recording.parent.mkdir(exist_ok=True)
        shutil.copy(VOICE, recording)
    return path


def write_scripts(root):
    """As upstream's, they are not valid Python until a user fills in an address."""
    for kind, name in {"emotion": "gemini_api", "dialect": "dialect_api"}.items():
        lines = "url = # yours", f'part = {{"type": "text", "text": {PROMPTS[kind]!r}}}'
        append(Path(root, f"eval_scripts/pyscripts/{name}.py"), "\n".join(lines))
