"""What each protocol asks of a system, and which systems it refuses."""

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.suites.step_audio_edit.tags import with_sound_words
from tests.support.benchmark import benchmark_rows
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    evaluate_system,
    run,
    task_record,
    the_error,
)
from tests.support.making import CHECKED, MARKER, NO_JUDGE, SPEAKER, logged, marked, said


def requests(task, protocol, system=MARKER, **arguments):
    results = evaluate_system(task, system, NO_JUDGE | {"protocol": protocol}, limit=1, **arguments)
    record = task_record(results)
    assert record.signature.protocol == protocol
    return record.items[0], logged("generate", "edit")


def test_iterative_hides_the_target_at_first_and_takes_the_voice_from_the_clip(rows):
    item, (first, *edits) = requests(EMOTION, "iterative")
    assert (first["voice_audio"], first["voice_text"]) == (str(item.voice_audio), item.voice_text)
    assert (first["text"], first["instruction"], first["target"]) == (item.text, None, None)
    assert [edit["iteration"] for edit in edits] == [1, 2, 3]
    assert len({request["seed"] for request in (first, *edits)}) == 4
    for edit in edits:
        assert edit["voice_audio"] == edit["audio"]
        assert (edit["kind"], edit["target"]) == ("emotion", item.label)
        assert edit["audio_text"] == edit["voice_text"] == item.text


def test_prompt_fixed_keeps_the_rows_voice_and_still_edits_the_clip_before(rows):
    item, (_, *edits) = requests(EMOTION, "prompt_fixed")
    assert {(e["voice_audio"], e["voice_text"]) for e in edits} == {
        (str(item.voice_audio), item.voice_text)
    }
    assert edits[2]["heard"] == f"{item.label} {item.id}+1+2"


def test_instructed_names_the_label_and_needs_no_editor(rows):
    item, (only,) = requests(EMOTION, "instructed", SPEAKER)
    assert item.label in only["instruction"]


@pytest.mark.parametrize(
    ("protocol", "tagged"),
    [("iterative", [False, True]), ("instructed", [True, True]), ("substituted", [False])],
)
def test_where_a_paralinguistic_tag_reaches_the_system(rows, protocol, tagged):
    item, made = requests(PARALINGUISTIC, protocol)
    assert [item.label in request["text"] for request in made] == tagged
    assert all("[" not in request.get("audio_text", "") for request in made)
    assert (made[0]["text"] == with_sound_words(item.text, item.lang)) == (
        protocol == "substituted"
    )


@pytest.mark.parametrize(
    ("text", "lang", "spoken"),
    [
        ("I won [Surprise-wa], really?", "en", "I won, wow, really?"),
        ("Dinner? [Confirmation-en] Great!", "en", "Dinner? mm-hmm, Great!"),
        ("[Uhm], maybe.", "en", "uhm, maybe."),
        ("我又忘了 [Sigh]。", "zh", "我又忘了，唉。"),
        ("又是炒饭，[Dissatisfaction-hnn]真没劲。", "zh", "又是炒饭，哼，真没劲。"),
    ],
)
def test_a_tag_becomes_a_word_set_off_by_pauses(text, lang, spoken):
    assert with_sound_words(text, lang) == spoken


def test_every_tag_of_the_benchmark_has_a_word(real_benchmark):
    rows = benchmark_rows("paralinguistic")
    assert not any("[" in with_sound_words(row["gen_text"], row["lang"]) for row in rows)
    with pytest.raises(InputError, match=r"no word for \[Cough\]"):
        with_sound_words("Well [Cough].", "en")


def test_one_system_edits_anothers_speech_and_a_new_editor_reuses_it(rows):
    results = evaluate_system(EMOTION, SPEAKER, NO_JUDGE, editor=MARKER)
    assert said(results) == marked(rows)
    logged()
    evaluate_system(EMOTION, SPEAKER, NO_JUDGE, editor=MARKER, editor_revision="b")
    assert (len(logged("generate")), len(logged("edit"))) == (CHECKED, 24)


def test_a_system_that_cannot_edit_must_name_its_protocol(rows, gemini):
    done = run("lm_eval", "--tasks", EMOTION, "--model_args", f"system={SPEAKER}", status=2)
    assert "--metadata protocol=instructed" in the_error(done)
    assert "--metadata protocol=iterative" in the_error(done)
    assert (logged(), gemini.calls) == ([], [])
    assert said(evaluate_system(EMOTION, SPEAKER, {"protocol": "iterative"})) == marked(rows, [0])


@pytest.mark.parametrize(
    ("system", "arguments", "settings", "message"),
    [
        (SPEAKER, {}, {"iters": [0, 1]}, "cannot edit, which iteration 1"),
        (SPEAKER, {}, {"protocol": "prompt_fixed"}, "cannot edit, which protocol=prompt_fixed"),
        ("piper", {}, {"protocol": "instructed"}, "cannot generate under protocol=instructed"),
        (MARKER, {}, {f"{PARALINGUISTIC}.iters": [2]}, "has no iteration 2"),
        (
            SPEAKER,
            {"editor": "step_audio_editx", "editor_checkout": "nowhere"},
            {f"{PARALINGUISTIC}.protocol": "prompt_fixed"},
            "editor=step_audio_editx cannot edit under protocol=prompt_fixed",
        ),
    ],
)
def test_what_a_system_cannot_do_is_refused_first(rows, system, arguments, settings, message):
    with pytest.raises(InputError, match=message):
        evaluate_system(f"{EMOTION},{PARALINGUISTIC}", system, NO_JUDGE | settings, **arguments)
    assert logged() == []


def test_a_speech_editor_is_refused_for_general_audio():
    with pytest.raises(InputError, match="it changes only the speed, volume, pitch, emotion of"):
        evaluate_system("audio_edit_critique", "dsp", NO_JUDGE | {"manifest": "sample"})
