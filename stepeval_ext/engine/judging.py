"""From hearings to verdicts: their questions, round by round, from the store or a judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Judge, JudgeIdentity, JudgeRequest
from stepeval_ext.core.outcomes import Failure, Verdict
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.store import Store, answer_key
from stepeval_ext.engine.capacity import Capacity
from stepeval_ext.engine.dispatch import Dispatcher
from stepeval_ext.engine.estimates import Estimate, priced
from stepeval_ext.engine.hearings import SampleState
from stepeval_ext.engine.interrupts import run_to_the_end
from stepeval_ext.engine.jobs import Job, first_verdict, unusable
from stepeval_ext.engine.ledger import Ledger
from stepeval_ext.engine.tariff import Tariff
from stepeval_ext.io.console import format_dollars, notice, pluralize, progress, warn
from stepeval_ext.services.prices import Prices

_NOT_ASKED = Failure("service", "not asked before the run stopped")


@dataclass(slots=True)
class _Open:
    """A question of a hearing. Questions that are the same in every byte share a job."""

    hearing: SampleState
    judge: Judge
    ask: JudgeRequest
    job: Job


@dataclass
class Plan:
    """The calls that some questions still need."""

    questions: int = 0
    stored: int = 0
    work: dict[Dispatcher, dict[str, Job]] = field(default_factory=dict)


class Judging:
    """Owns an invocation's calls: their pacing, their cost, and the reason for any stop."""

    def __init__(self, store: Store, settings: Settings, ledger: Ledger | None = None) -> None:
        self.ledger = ledger or Ledger(settings.budget_usd)
        self._store = store
        self._settings = settings
        self._prices = Prices.load(settings.prices, date.today())
        self._dispatchers: dict[JudgeIdentity, Dispatcher] = {}
        self._checked: set[Dispatcher] = set()

    def hear(self, hearings: Sequence[SampleState]) -> None:
        if not (questions := list(self._next_round(hearings))):
            return
        with self._store.sole_run(digest(sorted({q.job.key for q in questions}))):
            while questions:
                self._settle(questions)
                questions = list(self._next_round(hearings))

    def rehearse(self, hearings: Sequence[SampleState], plan: Plan) -> bool:
        """Add a round to `plan`, with guesses for its answers. False if there was none."""
        questions = list(self._next_round(hearings))
        for question in self._plan(questions, plan):
            if (guess := question.ask.placeholder) is None:
                question.hearing.failure = _NOT_ASKED
            else:
                question.hearing.verdicts[question.ask.name] = Verdict(guess, guess, "")
        return bool(questions)

    def estimate(self, plan: Plan) -> Estimate:
        work = plan.work
        usage, usd = priced((d.tariff, job.question) for d in work for job in work[d].values())
        return Estimate(
            questions=plan.questions,
            stored=plan.stored,
            calls=sum(map(len, work.values())),
            usage=usage,
            usd=usd,
            judges=tuple(str(dispatcher.judge.identity) for dispatcher in work),
            prices=self._prices.source,
        )

    def check_ahead(self, plan: Plan, usd_before: float) -> None:
        """`usd_before` is what the clips will cost to make."""
        self._check_judges(plan)
        estimate = self.estimate(plan)
        if any(dispatcher.judge.remote for dispatcher in plan.work):
            notice(f"expected in all: {estimate}")
        self._require_affordable(plan, estimate, usd_before)

    def _next_round(self, hearings: Sequence[SampleState]) -> Iterator[_Open]:
        jobs: dict[str, Job] = {}
        for hearing in hearings:
            if judge := hearing.judge:
                for ask in hearing.asks():
                    question = judge.view(ask.question)
                    key = answer_key(judge.identity, question)
                    once = judge.identity.deterministic
                    job = jobs.setdefault(key, Job(key, question, ask.parse, once))
                    yield _Open(hearing, judge, ask, job)

    def _plan(self, questions: Sequence[_Open], plan: Plan) -> list[_Open]:
        """Answers what it can from the store, adds the rest to `plan`, and gives those."""
        unanswered = [question for question in questions if not self._recall(question)]
        # What has had only unreadable replies goes last, behind what may do better.
        for each in sorted(unanswered, key=lambda question: question.job.failure is not None):
            plan.work.setdefault(self._dispatcher(each.judge), {})[each.job.key] = each.job
        plan.questions += len(questions)
        plan.stored += len(questions) - len(unanswered)
        return unanswered

    def _settle(self, questions: Sequence[_Open]) -> None:
        unanswered = self._plan(questions, plan := Plan())
        self.ledger.count_reused(plan.stored)
        self._check_judges(plan)
        notice(str(estimate := self.estimate(plan)))
        if not self.ledger.spending.answers:
            self._require_affordable(plan, estimate, self.ledger.budget.spent)
        for dispatcher, jobs in plan.work.items():
            with progress("Judging", len(jobs)) as advance:
                sending = dispatcher.send([*jobs.values()], lambda: advance(self.ledger.note()))
                run_to_the_end(sending, self.ledger)
        if (budget := self.ledger.budget).spent > budget.limit and plan.work:
            warn(
                f"{format_dollars(budget.spent)} was spent, over budget_usd={budget.limit:g}: the last "
                "calls cost more than any before them."
            )
        for question in unanswered:
            if not self._recall(question):
                question.hearing.failure = question.job.failure or _NOT_ASKED

    def _check_judges(self, plan: Plan) -> None:
        for dispatcher in plan.work:
            if dispatcher not in self._checked:
                dispatcher.judge.check()
                self._checked.add(dispatcher)

    def _require_affordable(self, plan: Plan, estimate: Estimate, usd_before: float) -> None:
        budget, usd = self._settings.budget_usd, estimate.usd
        if budget is None:
            return
        if usd is None:
            model = next(d.judge.identity.model for d in plan.work if d.tariff.price is None)
            raise InputError(
                f"budget_usd is set, but {model} has no known price, so the budget could not be "
                f"kept. Write `models: {{{model}: {{input: DOLLARS, output: DOLLARS}}}}`, for a "
                "million tokens, in a file, and name it in the setting `prices`."
            )
        if plan.work and usd + usd_before > budget:
            speech = f" after {format_dollars(usd_before)} for speech" if usd_before else ""
            made = "no call was made" + " to the judge" * bool(speech)
            raise InputError(
                f"The estimate, {format_dollars(usd)} for {pluralize(estimate.calls, 'call')}{speech}, "
                f"exceeds budget_usd={budget:g}, so {made}. Raise the budget, or judge less "
                "with --limit or iters, or pay half with tier=flex."
            )

    def _recall(self, question: _Open) -> bool:
        answers = self._store.answers(question.job.key)
        if verdict := first_verdict(answers, question.ask.parse):
            question.hearing.verdicts[question.ask.name] = verdict
            self.ledger.check_model(question.judge.identity, verdict.model)
        elif answers:
            question.job.failure = question.job.failure or unusable(answers[-1])
            if question.job.once:
                question.hearing.failure = question.job.failure
                return True
        return verdict is not None

    def _dispatcher(self, judge: Judge) -> Dispatcher:
        if judge.identity not in self._dispatchers:
            flex = self._settings.tier == "flex"
            usual_output = self._store.usual_output_tokens(judge.identity)
            self._dispatchers[judge.identity] = Dispatcher(
                judge,
                Tariff.of(judge, self._prices, flex, usual_output),
                Capacity.of(self._settings.num_workers if judge.remote else 1, flex),
                self._store,
                self.ledger,
            )
        return self._dispatchers[judge.identity]
