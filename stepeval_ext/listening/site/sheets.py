"""The site's two spreadsheets, for a test that is given in another tool."""

import csv
import io
from collections.abc import Mapping, Sequence

from stepeval_ext.listening.site.manifest import Manifest, Screen
from stepeval_ext.report.formats import csv_text


def trials_csv(manifest: Manifest) -> bytes:
    """List the trials and attention checks."""
    return _csv(
        [
            {
                "trial": trial,
                **dict(zip(["audio", "audio_b"], screen.audio, strict=False)),
                "reference": screen.reference,
                "question": question,
                "lang": screen.lang,
                "text": screen.text,
            }
            for trial, (question, screen) in _with_question_ids(manifest).items()
        ]
    )


def questions_csv(manifest: Manifest) -> bytes:
    """List each question's choices."""
    return _csv(
        [
            {
                "question": question,
                **{f"question_{lang}": words for lang, words in screen.question.items()},
                "number": str(choice.number),
                "answer": choice.answer,
                **{f"answer_{lang}": words for lang, words in choice.words.items()},
            }
            for question, screen in dict(_with_question_ids(manifest).values()).items()
            for choice in screen.choices
        ]
    )


def _with_question_ids(manifest: Manifest) -> dict[str, tuple[str, Screen]]:
    """Return the screens but the headphone checks, each after the id of its question."""
    ids: dict[str, str] = {}
    return {
        trial: (ids.setdefault(repr((screen.question, screen.choices)), f"q{len(ids) + 1}"), screen)
        for trial, screen in manifest.screens.items()
        if trial not in manifest.headphones
    }


def _csv(rows: Sequence[Mapping[str, str | None]]) -> bytes:
    """Write the columns that are not empty."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in names if any(row.get(name) for row in rows)]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(columns)
    writer.writerows([csv_text(row.get(name) or "") for name in columns] for row in rows)
    return text.getvalue().encode()
