"""Making clips on a speech service, under the pacing and the budget that judges have."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.capacity import Capacity
from stepeval_ext.engine.estimates import Unmade
from stepeval_ext.engine.generation.orders import Abilities, AnyRequest, Batch, Order
from stepeval_ext.engine.generation.refusals import Refusals
from stepeval_ext.engine.generation.voices import ClonedVoices
from stepeval_ext.engine.interrupts import run_to_the_end
from stepeval_ext.engine.ledger import Ledger, Stop
from stepeval_ext.engine.scheduling.scheduler import PacedCalls
from stepeval_ext.io.console import format_dollars, pluralize
from stepeval_ext.services.prices import Prices, SpeechPrice
from stepeval_ext.systems.definition import HostedSystemSpec
from stepeval_ext.systems.hosted import Cloner, VoiceGoneError, voice_wav

# A server of one's own seldom refuses a call. It queues them, until they time out.
_MOST_AT_ONCE = 32
_FREE = SpeechPrice(characters=0)


class HostedRunner(PacedCalls[Order]):
    def __init__(self, maker: HostedSystemSpec, settings: Settings, run_ledger: Ledger) -> None:
        # A spent quota here must not stop the judge, so only the money is shared.
        ledger = Ledger(None)
        ledger.budget = run_ledger.budget
        capacity = Capacity.of(settings.num_workers or _MOST_AT_ONCE, flex=False)
        super().__init__("the speech", capacity, ledger, paced=True)
        self.title = maker.title
        service = self._service = maker.service
        options = {name: value for name, value in service.options.items() if value is not None}
        self.identity = digest([maker.title, service.endpoint, options, maker.revision])
        self.abilities = Abilities(True, False, "preset" if service.presets.voice else "cloned")
        self._cloner = (
            service if isinstance(service, Cloner) and not service.presets.voice else None
        )
        self._settings, self._run_ledger = settings, run_ledger
        self._price = Prices.load(settings.prices, date.today()).speech.get(service.model)
        self._voices = ClonedVoices(settings.cache_dir, service.endpoint)
        self._long_voices: dict[str, Mapping[Path, Path]] = {}

    def adapt(self, task: Task, request: AnyRequest) -> AnyRequest:
        assert isinstance(request, GenerateRequest), "a service is never the editor"
        reason = self._service.refusal(request)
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

    def cost(self, orders: Sequence[Order]) -> Unmade:
        characters = sum(len(order.request.text) for order in orders)
        if self._price is None:
            return Unmade(characters=characters, usd=None if orders else 0)
        clones = sum(not self._voices.known(v) for v in _recordings(orders)) if self._cloner else 0
        usd = sum(map(self._usd, orders)) + clones * self._price.clone
        return Unmade(characters=characters, usd=usd)

    def check(self, orders: Sequence[Order]) -> None:
        if not orders:
            return
        self._service.check()
        for recording in _recordings(orders):
            voice_wav(recording)
        budget, usd, model = self._settings.budget_usd, self.cost(orders).usd, self._service.model
        if budget is not None and usd is None:
            raise InputError(
                f"budget_usd is set, but {model} has no known price, so the budget could not be "
                f"kept. Write `speech: {{{model}: {{characters: DOLLARS}}}}`, for a million "
                "characters, in a file, and name it in the setting `prices`."
            )
        if budget is not None and usd is not None and usd > budget:
            raise InputError(
                f"The speech would cost {format_dollars(usd)}, over budget_usd={budget:g}, so no call "
                "was made. Raise the budget, or make less with --limit."
            )

    def open(self, most_at_once: int) -> None:
        """A service has its model loaded."""

    def close(self) -> None:
        """Its connections are closed after each batch."""

    def run(self, batch: Batch) -> Stop | None:
        self._batch, self._refusals = batch, Refusals()
        run_to_the_end(self.send(batch.orders, lambda: None), self._ledger)
        own, doubtful = self._refusals.sort() if batch.proven() else ([], self._refusals.all())
        for order in own:
            assert order.failure
            batch.deliver(order, Failure("system", order.failure.cause, order.failure.detail))
        if doubtful:
            what = (
                f"refused {pluralize(len(doubtful), 'clip')}" if batch.proven() else "made no clip"
            )
            said = f"{doubtful[0].failure}. Check --model_args and the account"
            self._ledger.halt(Stop(f"{self.title} {what}", said, bad_input=not batch.proven()))
        return self._ledger.stop

    def _affordable(self, job: Order) -> bool:
        budget = self._ledger.budget
        return budget.spent + self._usd(job) <= budget.limit + 1e-9  # sums of cents are inexact

    async def _attempt(self, job: Order, started: float) -> float | None:
        request, billed = job.request, False
        assert isinstance(request, GenerateRequest)
        self._ledger.budget.spent += self._usd(job)  # held while it is in flight
        voice = self._service.presets.of(request)
        try:
            if self._cloner:
                voice = await self._voices.get(str(request.voice_audio), self._clone)
            audio = await self._service.speak(request, voice)
            billed = True
            self._health.answered(understood=True)
            self._refusals.spoke(str(voice), started)
            self._batch.deliver(job, audio)
            return None
        except VoiceGoneError as error:
            if not (self._cloner and self._voices.give_up(str(voice))):
                said = f"{error}. Check voice=, and that the key's account has it"
                self._ledger.halt(Stop(f"the service has no voice {voice}", said, bad_input=True))
            return 0
        except CallError as error:
            billed = error.maybe_billed
            if error.action is Action.FAIL_CLIP:
                self._refusals.refused(job, str(voice), started)
            return self._after_error(job, error, started)
        finally:
            if billed:
                unpriced = 0 if self._price else len(request.text)
                self._run_ledger.count_making(usd=self._usd(job), unpriced_characters=unpriced)
            else:
                self._ledger.budget.spent -= self._usd(job)

    async def _clone(self, name: str, wav: bytes) -> str:
        assert self._cloner
        if stop := self._ledger.stop:  # other calls were waiting for this voice
            raise CallError(Action.STOP, stop.cause, stop.detail)
        try:
            voice = await self._cloner.clone(name, wav)
        except CallError as error:
            if error.action is not Action.FAIL_CLIP:
                raise
            said = f"{error.detail}. Check the recording and the account's plan, or give voice="
            raise CallError(Action.STOP_BAD_INPUT, "a voice could not be cloned", said) from None
        usd = (self._price or _FREE).clone
        self._ledger.budget.spent += usd
        self._run_ledger.count_making(usd=usd)
        return voice

    async def _close(self) -> None:
        await self._service.close()

    def _usd(self, order: Order) -> float:
        return len(order.request.text) * (self._price or _FREE).characters / 1e6


def _recordings(orders: Sequence[Order]) -> set[str]:
    return {order.request.voice_audio for order in orders if order.request.voice_audio}
