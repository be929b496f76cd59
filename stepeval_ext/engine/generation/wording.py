"""Decides which profile words a task's requests, and refuses what that profile rules out."""

from collections import Counter
from collections.abc import Callable, Sequence

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import GenerateRequest, Item
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.generation.jobs import AnyRequest
from stepeval_ext.io.console import format_list, notice, pluralize, warn
from stepeval_ext.systems.profiles.profile import Profile, has_instruction, label_of, tags_of


def keeps_stored_wording(
    title: str, profile: Profile, task: Task, is_stored: Callable[[Item, Profile | None], bool]
) -> bool:
    """Return whether to go on without a profile that the user did not ask for.

    That is so if the task's clips were made without it, and it would have them paid for again.
    All the task's rows count, so that every shard and every `--limit` decides alike.
    """
    items = task.item_set.items
    first_request = task.generation.request(items[0], 0, None)
    if not profile.rewords(first_request):
        return False
    plain = [item for item in items if is_stored(item, None)]
    if not plain or any(is_stored(item, profile) for item in items):
        return False
    found = f"{task.name} has {pluralize(len(plain), 'stored clip')} of {title}"
    name = str(profile).partition("/")[0]
    reads_it = profile.service or (
        profile.instruction and profile.instruction.field == "instructions"
    )
    if has_instruction(first_request) and not reads_it:
        if not profile.instruction:
            return False  # `check_requests` refuses the task
        raise InputError(
            f"{found}, made with an instruction in a field that this model's server does not "
            f"read. To make them again in the model's own form, add profile={name} to --model_args."
        )
    notice(
        f"{found}, made with no profile, so this run uses none either. To make them again in the "
        f"model's own wording, add profile={name} to --model_args."
    )
    return True


def check_requests(
    title: str, profile: Profile, task: Task, requests: Sequence[AnyRequest]
) -> None:
    """Raise an `InputError` if the profile rules out a request. List the tags that it lacks."""
    if reason := _instruction_refusal(profile, requests) or _tag_refusal(profile, requests):
        raise InputError(f"{title} cannot do {task.name} as asked: its profile {profile} {reason}.")
    unspelled = Counter(tag for each in requests for tag in set(profile.unspelled_tags(each)))
    if unspelled and profile.tags:
        tags = ", ".join(f"{tag} ({pluralize(n, 'row')})" for tag, n in sorted(unspelled.items()))
        warn(
            f"the profile {profile} has no spelling for {tags}. {title} gets those texts without "
            "the tag, and their clips are still judged on it."
        )


def _instruction_refusal(profile: Profile, requests: Sequence[AnyRequest]) -> str | None:
    instructed = [request for request in requests if has_instruction(request)]
    how = profile.instruction
    if how is None:
        # An editor has the label itself, in `target`.
        if not any(isinstance(request, GenerateRequest) for request in instructed):
            return None
        if label_of(instructed[0]) is None:
            return "takes no instruction, and the task has one for each row. Use another model"
        return "takes no instruction. Leave out protocol=instructed, and add an editor"
    labels = {label_of(request) for request in instructed}
    if None in labels and not how.takes(None):
        return "takes labels from a fixed list, and not a description. Use another model"
    if lacking := sorted(str(label) for label in labels if not how.takes(label)):
        remedy = f"It has only {', '.join(how.labels)}. Choose those with label= in --metadata"
        return f"has no wording for {format_list(lacking, shown=10)}. {remedy}"
    return None


def _tag_refusal(profile: Profile, requests: Sequence[AnyRequest]) -> str | None:
    tagged = (isinstance(request, GenerateRequest) and tags_of(request) for request in requests)
    if profile.tags or not any(tagged):
        return None
    return "has no tags. To write each sound as a word, give that task protocol=substituted"
