"""Downloading what a run will need, so that it can go without a network."""

from collections.abc import Sequence

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.judging import LocalJudge
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.cards import card_in_use
from stepeval_ext.judges import make_judge
from stepeval_ext.measures import make_measure
from stepeval_ext.services.local_models import model_folder
from stepeval_ext.systems.definition import GenerationSpec, LocalSystemSpec, System


def fetch_for(system: System, tasks: Sequence[Task]) -> list[str]:
    """The names of what is now at hand. Building a task has brought its rows and prompts."""
    fetched = []
    for task in tasks:
        task.item_set.long_voices()
        fetched.append(f"the data of {task.name}")
    cards = [card_in_use(task, task.item_set.items) for task in tasks]
    for instrument in dict.fromkeys(each for card in cards for each in card.measures):
        make_measure(instrument).fetch()
        if model := instrument.model:
            fetched.append(f"{model.setting}={model.path or model.name}")
    judged = [
        t for t, card in zip(tasks, cards, strict=True) if any(c.uses_judge for c in card.criteria)
    ]
    judges = [make_judge(task.settings) for task in judged]
    local = [judge.models for judge in judges if isinstance(judge, LocalJudge)]
    for model in dict.fromkeys(each for models in local for each in models):
        model_folder(model)
        fetched.append(f"{model.setting}={model.path or model.name}")
    source = system.source
    for maker in (source.generator, source.editor) if isinstance(source, GenerationSpec) else ():
        if isinstance(maker, LocalSystemSpec) and maker.fetch:
            try:
                maker.fetch()
            except (OSError, ValueError) as error:
                raise IncompleteError(
                    f"Could not fetch the models of {maker.title}: {error}. Check their names and "
                    "the network, then run the same command again."
                ) from error
            fetched.append(f"the models of {maker.title}")
    return fetched
