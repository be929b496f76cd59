"""What can be wrong with the audio in a file."""

from stepeval_ext.core.outcomes import Failure


class BadAudioError(Exception):
    """The file holds no whole, finite sound, which is the system's fault."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause)
        self.failure = Failure("system", cause, detail)


class TruncatedError(BadAudioError):
    def __init__(self, detail: str) -> None:
        super().__init__("truncated audio", detail)


class TooBigError(BadAudioError):
    """The sound may be fine, but it is past our limits. That is not scored against the system."""

    def __init__(self, detail: str) -> None:
        super().__init__("clip too big to judge", detail)
        self.failure = Failure("service", self.failure.cause, detail)
