"""A baseline for `pacing`: Inspect AI asks one question about each clip.

Usage: inspect_judge.py FOLDER URL [CONNECTIONS]. Its Google provider uploads audio as files, so it
uses the OpenAI-compatible route, which takes audio in the request as stepeval sends it.
"""

import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentAudio, ContentText


def sample(clip):
    content = [ContentText(text="Which emotion?"), ContentAudio(audio=str(clip), format="wav")]
    return Sample(input=[ChatMessageUser(content=content)])


if __name__ == "__main__":
    folder, url, *connections = sys.argv[1:]
    inspect_ai.eval(
        inspect_ai.Task(dataset=[sample(clip) for clip in sorted(Path(folder).rglob("*.wav"))]),
        model="openai-api/standin/judge",
        model_base_url=url,
        max_connections=int(connections[0]) if connections else None,
        display="none",
        log_images=False,
    )
