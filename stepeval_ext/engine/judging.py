"""Gets the verdicts that clips need: from the store where it has them, and else from a judge."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import (
    Answer,
    Judge,
    JudgeIdentity,
    ServiceJudge,
    Usage,
    runs_model_here,
)
from stepeval_ext.core.outcomes import Verdict
from stepeval_ext.core.record import Spending
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.store import Store, answer_key
from stepeval_ext.engine.clip_state import NOT_ASKED, ClipState
from stepeval_ext.engine.cost import CostEstimate, CostTracker, unknown_price
from stepeval_ext.engine.hearing import AskedClip
from stepeval_ext.engine.judge_calls import JudgeJob, JudgeScheduler, first_verdict, unusable_answer
from stepeval_ext.engine.ping import require_service
from stepeval_ext.engine.scheduling.control import RunControl, StopReason
from stepeval_ext.io.console import format_dollars, notice, pluralize, progress
from stepeval_ext.judges.gemini import GeminiJudge
from stepeval_ext.services.prices import Prices


@dataclass(slots=True)
class _PendingRequest:
    state: ClipState
    asked: AskedClip
    scheduler: JudgeScheduler
    job: JudgeJob
    stored: tuple[str, Usage] | None = None
    """The verdict that the store gave, and its usage."""
    imported: bool = False


@dataclass
class CallPlan:
    """The calls that some clips need."""

    questions: int = 0
    stored: int = 0
    jobs: dict[JudgeScheduler, dict[str, JudgeJob]] = field(default_factory=dict)
    """For each judge, by key."""


class JudgeRunner:
    """Call `submit` any number of times, then `wait`. Only `wait` stores new verdicts in states.

    `make_room` is called before a judge runs its model in this process.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        costs: CostTracker,
        control: RunControl,
        make_room: Callable[[], None],
    ) -> None:
        self._make_room = make_room
        self._store, self._settings, self._costs, self._control = store, settings, costs, control
        self._prices = Prices.load(settings.prices, date.today())
        self._schedulers: dict[JudgeIdentity, JudgeScheduler] = {}
        self._checked: set[JudgeScheduler] = set()
        self._run_lock: ExitStack | None = None
        self._answered: list[_PendingRequest] = []
        self._left_by_quota: set[str] = set()
        # These three are emptied after each round of questions.
        self._states: list[ClipState] = []
        self._unanswered: list[_PendingRequest] = []
        self._queued: dict[str, JudgeJob] = {}

    def submit(self, states: Sequence[ClipState], streaming: bool = False) -> None:
        """Queue the questions of `states`, and return without waiting for answers.

        Args:
            states: Clips that may need verdicts.
            streaming: Whether these are a few of the clips that `preflight` has priced. Then no
                estimate is printed, and other runs are not made to wait.
        """
        if not (pending := self._pending(states)):
            return
        if not streaming and not self._run_lock:
            self._run_lock = ExitStack()
            name = digest(sorted({each.job.key for each in pending}))
            self._run_lock.enter_context(self._store.run_lock(name))
        unanswered = self._add_to_plan(pending, plan := CallPlan())
        self._check_judges(plan)
        if not streaming:
            notice(str(estimate := self.estimate(plan)))
            # Once calls are paid for, the run goes on until the budget stops it.
            if not self._costs.spending.answers:
                self._require_affordable(plan, estimate, self._costs.budget.spent)
        self._costs.add(Spending(reused=plan.stored, imported=sum(p.imported for p in pending)))
        self._states += dict.fromkeys(each.state for each in pending)
        self._unanswered += unanswered
        self._note_answered(pending)
        for scheduler, jobs in plan.jobs.items():
            self._queued |= jobs
            scheduler.submit(list(jobs.values()))
            # One judge at a time, since two may share a quota. A local one waits for the GPU.
            if scheduler.judge.remote and not any(s.running for s in self._schedulers.values()):
                scheduler.start()

    def wait(self) -> None:
        """Wait for the answers, and ask the questions that follow from them, until none is left."""
        while self._states:
            for scheduler in sorted(self._schedulers.values(), key=lambda each: not each.running):
                if scheduler.submitted:
                    self._wait_for(scheduler)
            for each in self._unanswered:
                if not self._from_store(each):
                    each.state.judge_failure = each.job.failure or NOT_ASKED
            self._note_answered(self._unanswered)
            states, self._states, self._unanswered, self._queued = self._states, [], [], {}
            self.submit(states)
            if not self._states:
                self._check_stored()
                self.submit(self._take_back_unheard())
        self._release_run_lock()

    def count_days_left(self, remaining: Callable[[], CallPlan]) -> None:
        """If a daily quota stopped the run, add to its message how long the rest will take."""
        if (stop := self._control.stop_reason) and (quota := stop.quota):
            plan, since = remaining(), quota.began.timestamp()
            self._left_by_quota.update(*(jobs for s, jobs in plan.jobs.items() if s.judge.remote))
            today = max(self._store.count_answers(judge, since) for judge in self._schedulers)
            needed = quota.time_needed(len(self._left_by_quota), today)
            self._control.stop_reason = replace(stop, time_needed=needed)

    def close(self, interrupted: bool) -> None:
        """If the run ended before `wait`, start no more calls and store those in flight."""
        try:
            for scheduler in (each for each in self._schedulers.values() if each.running):
                if interrupted:
                    self._control.interrupt()
                self._control.stop(StopReason("the run ended", "before its last question"))
                scheduler.wait()
            if self._states:
                self._take_back_unheard()
        finally:
            self._release_run_lock()

    def dry_run(self, states: Sequence[ClipState], plan: CallPlan) -> bool:
        """Add one round of questions to `plan`, answered by placeholders. False if it is empty."""
        pending = self._pending(states)
        for each in self._add_to_plan(pending, plan):
            if (placeholder := each.asked.request.placeholder) is None:
                each.state.judge_failure = NOT_ASKED
            else:
                verdict = Verdict(placeholder, placeholder, "")
                each.state.verdicts[each.asked.request.name] = verdict
        return bool(pending)

    def estimate(self, plan: CallPlan) -> CostEstimate:
        usages = {
            scheduler.cost_model: sum((job.expected_usage for job in jobs.values()), Usage())
            for scheduler, jobs in plan.jobs.items()
        }
        costs = [model.expected_cost(usage) for model, usage in usages.items()]
        ranges = [model.cost_range(usage) for model, usage in usages.items()]
        return CostEstimate(
            questions=plan.questions,
            stored=plan.stored,
            calls=sum(map(len, plan.jobs.values())),
            usage=sum(usages.values(), Usage()),
            usd=None if None in costs else sum(filter(None, costs)),
            usd_range=(sum(low for low, _ in ranges), sum(high for _, high in ranges)),
            judges=tuple(str(scheduler.judge.identity) for scheduler in plan.jobs),
            prices=self._prices.source,
            gemini_calls=sum(
                len(jobs)
                for scheduler, jobs in plan.jobs.items()
                if isinstance(scheduler.judge, GeminiJudge) and scheduler.judge.has_daily_quota
            ),
        )

    def preflight(self, plan: CallPlan, generation_usd: float) -> None:
        """Try the judges, and check the budget, of which making clips needs `generation_usd`."""
        self._check_judges(plan)
        estimate = self.estimate(plan)
        if any(scheduler.judge.remote for scheduler in plan.jobs):
            notice(f"expected in all: {estimate}")
        self._require_affordable(plan, estimate, generation_usd)
        for scheduler in plan.jobs:
            # One that is running has its client in use, and finds a wrong key by itself.
            if isinstance(scheduler.judge, ServiceJudge) and not scheduler.running:
                require_service(scheduler.judge)

    def _pending(self, states: Sequence[ClipState]) -> list[_PendingRequest]:
        pending, jobs = [], dict[str, JudgeJob]()
        for state in states:
            for request in state.judge_requests():
                assert state.judge, "under judge=skip, no criterion that uses a judge is run"
                question = state.judge.view(request.question)
                key = answer_key(state.judge.identity, question)
                clip, scorecard = state.row_clip.clip, state.scorecard
                assert isinstance(clip, Clip), "a clip with no clip has no question"
                series = (id(scorecard), request.name) if scorecard.verdicts_vary else None
                asked = AskedClip(key, question, request, clip, series)
                job = jobs.setdefault(key, JudgeJob(key, question, asked))
                scheduler = self._scheduler(state.judge)
                pending.append(_PendingRequest(state, asked, scheduler, self._queued.get(key, job)))
        return pending

    def _add_to_plan(
        self, pending: Sequence[_PendingRequest], plan: CallPlan
    ) -> list[_PendingRequest]:
        """Answer requests from the store, add the others to `plan`, and return those others."""
        unanswered = [p for p in pending if p.job.key in self._queued or not self._from_store(p)]
        # Questions that have had only unusable replies go last, since they may fail again.
        for each in sorted(unanswered, key=lambda each: each.job.failure is not None):
            if (job := each.job).key not in self._queued:
                job.expected_usage = each.scheduler.cost_model.expected_usage(job.question)
                plan.jobs.setdefault(each.scheduler, {})[job.key] = job
        plan.questions += len(pending)
        plan.stored += len(pending) - len(unanswered)
        return unanswered

    def _from_store(self, pending: _PendingRequest) -> bool:
        """Give the clip its stored verdict. Return False if the question needs a call."""
        state, job, request = pending.state, pending.job, pending.asked.request
        saved = state.saved.get(request.name)
        if saved and saved.model and not pending.scheduler.is_its_model(saved.model):
            saved = None
        answers = pending.scheduler.stored_answers(pending.asked)
        if verdict := saved or first_verdict(answers, request.parse):
            state.verdicts[request.name] = verdict
            answer = next((a for a in answers if a.reply == verdict.reply), Answer("", ""))
            pending.stored, pending.imported = (verdict.value, answer.usage), answer.imported
            return True
        if answers:
            job.failure = job.failure or unusable_answer(answers[-1])
            if pending.scheduler.judge.identity.deterministic:
                state.judge_failure = job.failure
                return True
        return False

    def _note_answered(self, pending: Sequence[_PendingRequest]) -> None:
        for each in pending:
            if each.stored:
                self._answered.append(each)
                each.scheduler.hearing.add_stored(each.asked, *each.stored)

    def _check_stored(self) -> None:
        for scheduler in self._schedulers.values():
            if controls := scheduler.hearing.check_stored():
                scheduler.judge.check()
                scheduler.ask_first(controls)
                self._wait_for(scheduler)

    def _take_back_unheard(self) -> list[ClipState]:
        """Take back verdicts that may have been given without hearing. Return their clips."""
        states = []
        for scheduler in self._schedulers.values():
            wrong, unchecked = scheduler.hearing.conclude()
            scheduler.discard_answers(wrong)
            keys = {each.key for each in (*wrong, *unchecked)}
            failure = scheduler.hearing.failure if self._control.stop_reason else None
            for each in self._answered if keys else ():
                if each.asked.key in keys:
                    each.state.forget_verdicts(failure)
                    states.append(each.state)
        return list(dict.fromkeys(states))

    def _wait_for(self, scheduler: JudgeScheduler) -> None:
        if runs_model_here(scheduler.judge):
            self._make_room()
        with progress("Judging", scheduler.submitted) as advance:
            scheduler.wait(lambda: advance(self._costs.summary(), completed=scheduler.finished))
        if (budget := self._costs.budget).exceeded:
            detail = (
                f"{format_dollars(budget.spent)} is spent of budget_usd={budget.limit:g}, because "
                "a call cost more than was reserved for it"
            )
            self._control.stop(StopReason("the budget was passed", detail, always_fails=True))

    def _check_judges(self, plan: CallPlan) -> None:
        for scheduler in plan.jobs:
            if scheduler not in self._checked:
                scheduler.judge.check()
                self._checked.add(scheduler)

    def _require_affordable(self, plan: CallPlan, estimate: CostEstimate, other_usd: float) -> None:
        budget = self._settings.budget_usd
        if budget is None or not plan.jobs:
            return
        if estimate.usd is None:
            model = next(s.judge.identity.model for s in plan.jobs if not s.cost_model.price)
            entry = f"models: {{{model}: {{input: DOLLARS, output: DOLLARS}}}}"
            raise unknown_price(model, entry, "tokens")
        if estimate.usd + other_usd > budget:
            speech = f" after {format_dollars(other_usd)} for speech" if other_usd else ""
            raise InputError(
                f"The estimate, {format_dollars(estimate.usd)} for "
                f"{pluralize(estimate.calls, 'call')}{speech}, exceeds budget_usd={budget:g}, so "
                f"no call was made{' to the judge' if speech else ''}. Raise the budget, or judge "
                "less (in lm_eval, with --limit or iters), or pay half with tier=flex."
            )

    def _scheduler(self, judge: Judge) -> JudgeScheduler:
        if judge.identity not in self._schedulers:
            self._schedulers[judge.identity] = JudgeScheduler(
                judge, self._settings, self._prices, self._store, self._costs, self._control
            )
        return self._schedulers[judge.identity]

    def _release_run_lock(self) -> None:
        if self._run_lock:
            self._run_lock.close()
            self._run_lock = None
