"""Makes clips on a speech service, with the same scheduling and budget as calls to judges."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, GenerateRequest, Timing
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.record import Spending
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.cache.clips import system_folder
from stepeval_ext.engine.cost import CostTracker, GenerationEstimate, unknown_price
from stepeval_ext.engine.generation.control_check import ControlCheck
from stepeval_ext.engine.generation.jobs import (
    AnyRequest,
    GenerationJob,
    GenerationQueue,
    OnResult,
    SystemHistory,
)
from stepeval_ext.engine.generation.runner import Capabilities
from stepeval_ext.engine.generation.supervisor import Supervisor
from stepeval_ext.engine.generation.voices import ClonedVoices
from stepeval_ext.engine.scheduling.blocking import run_blocking
from stepeval_ext.engine.scheduling.control import INTERRUPTED, RunControl, StopReason
from stepeval_ext.engine.scheduling.scheduler import RequestScheduler
from stepeval_ext.engine.workers.worker import DownError
from stepeval_ext.io.console import format_dollars, pluralize
from stepeval_ext.services.prices import Prices, SpeechPrice
from stepeval_ext.systems.definition import HostedSystemSpec
from stepeval_ext.systems.gemini_tts import GeminiSpeech
from stepeval_ext.systems.hosted import VoiceCloner, VoiceGoneError, voice_wav
from stepeval_ext.systems.profiles.profile import Profile

# A user's own server rarely refuses a call. It queues calls until they time out.
_DEFAULT_MAX_CALLS = 32
_FREE = SpeechPrice(characters=0)


class _StoppedError(Exception):
    """The run has stopped, so the service gets no more calls."""


class HostedRunner(RequestScheduler[GenerationJob]):
    """The `Runner` of a speech service. `timed` says whether a metric needs its times."""

    def __init__(
        self, spec: HostedSystemSpec, settings: Settings, costs: CostTracker, timed: bool
    ) -> None:
        # The time that a call waits in a server's own queue would count as the model's.
        one_at_a_time = timed and not spec.service.is_vendor
        max_calls = settings.num_workers or (1 if one_at_a_time else _DEFAULT_MAX_CALLS)
        # Its own RunControl, because a spent quota here must not stop the judge.
        super().__init__("the speech service", costs.budget, RunControl(), max_calls)
        self.title = spec.title
        service = self._service = spec.service
        options = {name: value for name, value in service.options.items() if value is not None}
        self.identity = digest([spec.title, service.endpoint, options, spec.revision])
        self.earlier_identities: Sequence[str] = ()
        preset = service.presets.voice
        self.capabilities = Capabilities(True, False, "preset" if preset else "cloned")
        self.history = SystemHistory(service.presets.voice_for)
        self.profile, self.weights = spec.profile, ""
        self.may_change = not (service.is_vendor or "server" in settings.ignore_changes)
        self.has_revision, self.state = bool(spec.revision), ""
        folder = system_folder(settings.cache_dir, self.identity)
        known = service.is_vendor or spec.profile
        self._control_check = (
            None if known else ControlCheck(service.endpoint, folder, self.speak_once)
        )
        self._cloner = service if isinstance(service, VoiceCloner) and not preset else None
        self._settings, self._costs = settings, costs
        self._price = Prices.load(settings.prices, date.today()).speech.get(service.model)
        self._voices = ClonedVoices(settings.cache_dir, service.endpoint)
        self._long_voices: dict[str, Mapping[Path, Path]] = {}
        self._tried = service.is_vendor
        self._device, self._is_warm = f"service ({pluralize(max_calls, 'call')} at once)", False

    def adapt(self, task: Task, request: AnyRequest, profile: Profile | None) -> AnyRequest:
        assert isinstance(request, GenerateRequest), "a service is never the editor"
        request = profile.for_service(request) if profile else request
        reason = self._service.refusal(request)
        sends_seed = self._service.sends_seed and not (profile and "seed" in profile.omit)
        if task.settings.seed and not sends_seed:
            reason = "it takes no seed. Remove --seed. For new clips, add reuse_clips=false"
        if self._service.presets.voice:
            request = replace(request, voice_audio=None, voice_text=None)
        elif not request.voice_audio:
            reason = f"the row {request.id} has no voice to clone. Give a preset with voice="
        elif self._cloner:
            if task.name not in self._long_voices:
                self._long_voices[task.name] = task.item_set.long_voices()
            longer = self._long_voices[task.name].get(Path(request.voice_audio))
            request = replace(request, voice_audio=str(longer or request.voice_audio))
        if reason or request.question_audio:
            reason = reason or "it reads text aloud, and cannot answer a question. Use a class"
            raise InputError(f"{self.title} cannot do {task.name} as asked: {reason}.")
        return request

    def estimate(self, jobs: Sequence[GenerationJob]) -> GenerationEstimate:
        characters = sum(len(job.request.text) for job in jobs)
        gemini_calls = len(jobs) if isinstance(self._service, GeminiSpeech) else 0
        estimate = GenerationEstimate(characters=characters, gemini_calls=gemini_calls)
        if self._price is None:
            return replace(estimate, usd=None if jobs else 0)
        clones = sum(not self._voices.known(v) for v in _recordings(jobs)) if self._cloner else 0
        usd = sum(map(self._cost, jobs)) + clones * self._price.clone
        return replace(estimate, usd=usd)

    def check(self, jobs: Sequence[GenerationJob]) -> None:
        if not jobs:
            return
        self._service.check()
        for recording in _recordings(jobs):
            voice_wav(recording)
        budget, usd, model = self._settings.budget_usd, self.estimate(jobs).usd, self._service.model
        if budget is None:
            return
        if usd is None:
            raise unknown_price(
                model, f"speech: {{{model}: {{characters: DOLLARS}}}}", "characters"
            )
        if usd > budget:
            raise InputError(
                f"The speech would cost {format_dollars(usd)}, over budget_usd={budget:g}, so no "
                "call was made. Raise the budget, or make less with --limit."
            )

    def open(self, max_workers: int) -> None:
        """Do nothing: the service has its model loaded."""

    def close(self) -> None:
        """Do nothing: `run` closes its connections."""

    def works_in_batches(self, method: str) -> bool:
        return True

    def forget(self) -> None:
        self.history.clear()
        if self._control_check:
            self._control_check.forget()

    def note_inputs(self) -> None:
        """Do nothing: what a service uses cannot be seen."""

    def check_stored(self, stored: Sequence[tuple[GenerationJob, Clip]]) -> None:
        if self._control_check:
            self._control_check.check_stored(stored)

    def check_controls(self, jobs: Sequence[GenerationJob]) -> None:
        if self._control_check:
            self._control_check.check(
                [j.request for j in jobs if isinstance(j.request, GenerateRequest)]
            )

    def speak_once(self, job: GenerationJob) -> bytes | None:
        """Make one call outside the queue, for a check. Return None if it gives no audio."""

        async def speak() -> bytes:
            assert isinstance(job.request, GenerateRequest)
            try:
                return await self._service.speak(job.request, self._voice_of(job))
            finally:
                await self._service.close()

        audio = None
        if self._reserve(job):
            try:
                audio = run_blocking(speak())
            except CallError as error:
                if error.action is Action.STOP_BAD_INPUT:
                    raise InputError(f"{error}.") from None
            finally:
                self._settle(job, billed=audio is not None)
        return audio

    def run(self, jobs: GenerationQueue, deliver: OnResult) -> StopReason | None:
        total = jobs.unfinished
        try:
            Supervisor(self.title, self.history, self._try_jobs).run(jobs, jobs.unfinished, deliver)
        except DownError as error:
            # A misspelt voice or a spending limit can give the same status as a bad text.
            cause = "fails whatever the row" if self.history.has_worked else "made no clip"
            detail = f"{error}. Check --model_args, the server and the account"
            bad_input = not self.history.has_worked and error.failure.cause == "request refused"
            self._control.stop(StopReason(f"{self.title} {cause}", detail, bad_input))
        except _StoppedError:
            if self._control.stop_reason is INTERRUPTED:
                raise KeyboardInterrupt from None
        if (stop := self._control.stop_reason) and stop.quota:
            needed = stop.quota.time_needed(jobs.unfinished, total - jobs.unfinished)
            return replace(stop, time_needed=needed)
        return stop

    def _try_jobs(self, jobs: Sequence[GenerationJob], on_result: OnResult) -> None:
        self._on_result = on_result
        self.submit(jobs)
        self.wait()
        if self._control.stop_reason:
            raise _StoppedError

    def _voice_of(self, job: GenerationJob) -> str | None:
        return self._service.presets.voice_for(job.request)

    def _delay(self, now: float) -> float:
        # The first call to a user's server goes alone, so that a wrong set-up costs one call.
        return math.inf if self._limit.calls and not self._tried else super()._delay(now)

    def _reserve(self, job: GenerationJob) -> bool:
        return self._budget.try_spend(self._cost(job))

    async def _attempt(self, job: GenerationJob, started: float) -> float | None:
        request, billed = job.request, False
        assert isinstance(request, GenerateRequest)
        voice = self._voice_of(job)
        try:
            if self._cloner:
                voice = await self._voices.get(str(request.voice_audio), self._clone)
            is_timed, self._is_warm, start = self._is_warm, True, time.perf_counter()
            audio = await self._service.speak(request, voice)
            seconds = time.perf_counter() - start
            job.timing = Timing(seconds, seconds, self._device, 1) if is_timed else None
            billed = True
            self._breaker.answered(parsed=True)
            self._on_result(job, audio)
            return None
        except VoiceGoneError as error:
            if not (self._cloner and self._voices.mark_lost(str(voice))):
                detail = f"{error}. Check voice=, and that the key's account has it"
                cause = f"the service has no voice {voice}"
                self._control.stop(StopReason(cause, detail, bad_input=True))
            return 0
        except CallError as error:
            billed = error.maybe_billed
            delay = self._after_error(job, error, started)
            if delay is None and job.failure:
                self._on_result(job, job.failure)
            return delay
        finally:
            self._tried = True
            self._settle(job, billed)

    def _settle(self, job: GenerationJob, billed: bool) -> None:
        if billed:
            unpriced = 0 if self._price else len(job.request.text)
            self._costs.add(Spending(usd=self._cost(job), unpriced_characters=unpriced))
        else:
            self._budget.add(-self._cost(job))

    async def _clone(self, name: str, wav: bytes) -> str:
        assert self._cloner
        # The run may have stopped while this call waited for another to clone the voice.
        if stop := self._control.stop_reason:
            raise CallError(Action.STOP, stop.cause, stop.detail)
        try:
            voice = await self._cloner.clone(name, wav)
        except CallError as error:
            if error.action is not Action.FAIL_CLIP:
                raise
            detail = f"{error.detail}. Check the recording and the account's plan, or give voice="
            raise CallError(Action.STOP_BAD_INPUT, "a voice could not be cloned", detail) from None
        usd = (self._price or _FREE).clone
        self._budget.add(usd)
        self._costs.add(Spending(usd=usd))
        return voice

    async def _disconnect(self) -> None:
        await self._service.close()

    def _cost(self, job: GenerationJob) -> float:
        return len(job.request.text) * (self._price or _FREE).characters / 1e6


def _recordings(jobs: Sequence[GenerationJob]) -> set[str]:
    return {job.request.voice_audio for job in jobs if job.request.voice_audio}
