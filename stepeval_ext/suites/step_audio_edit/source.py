"""Where the benchmark's own files come from: the pinned download, or `data_dir`."""

import json
from pathlib import Path

from stepeval_ext.suites.common.downloads import PinnedRepository

REPOSITORY = "stepfun-ai/Step-Audio-Edit-Benchmark"
COMMIT = "d731051a327d57b3de20b0ce606d4e9395f57db9"
SHA256: dict[str, str] = json.loads(Path(__file__).with_name("checksums.json").read_bytes())
PROMPT_FILE = "script/gemini_prompt.json"
JUDGE_SCRIPT = "script/gemini_infer.py"
LONG_VOICES = [name for name in SHA256 if name.startswith("prompt_audios/long_")]
VOICES = [n for n in SHA256 if n.startswith("prompt_audios/") and n not in LONG_VOICES]

_FILES = PinnedRepository("step-audio-edit", REPOSITORY, COMMIT, SHA256)
root, benchmark_file = _FILES.root, _FILES.file
download, warn_if_changed = _FILES.download, _FILES.warn_if_changed
