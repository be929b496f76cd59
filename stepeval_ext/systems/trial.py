"""The trial's system: a shipped clip stands in for cloning, and `dsp` edits it."""

from pathlib import Path

from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.systems.dsp import DspEditor


class TrialSystem(DspEditor):
    voices = "preset"

    def generate(self, request: GenerateRequest) -> Path:
        """Return the voice's recording, which in a trial row already says the text."""
        return Path(str(request.voice_audio))
