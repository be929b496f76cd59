"""How much of the benchmark's score a model can earn from the words, with no audio.

    python -m benchmarks.words_alone

It needs the `measures` extra, and downloads a sentence model of about 500 MB.
"""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from transformers import AutoModel, AutoTokenizer

from benchmarks.measure import table
from stepeval_ext.stats.aggregate import score_rows
from tests.support.benchmark import BENCHMARK
from tests.support.tasks import build_task

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SENTENCES = {
    "happy": "I am happy.",
    "sad": "I am sad.",
    "angry": "I am angry.",
    "surprised": "I am surprised.",
    "fear": "I am afraid.",
}
BATCH_SIZE = 32


class Encoder:
    def __init__(self):
        self._tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self._model = AutoModel.from_pretrained(MODEL)

    @torch.inference_mode()
    def __call__(self, texts):
        """Return the mean of each text's token vectors, which is how this model is used."""
        means = []
        for start in range(0, len(texts), BATCH_SIZE):
            batch = texts[start : start + BATCH_SIZE]
            tokens = self._tokenizer(batch, padding=True, return_tensors="pt")
            mask = tokens["attention_mask"][..., None]
            means.append((self._model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1))
        return torch.cat(means).numpy()


def nearest_sentence(vectors, encode):
    """It is never trained on the benchmark."""
    sentences = encode(list(SENTENCES.values()))
    similarities = vectors @ sentences.T / np.linalg.norm(sentences, axis=1)
    return np.array(list(SENTENCES))[similarities.argmax(axis=1)]


def linear_classifier(vectors, labels):
    """Each text gets its label from a classifier that was trained without it."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_predict(LogisticRegression(max_iter=1000), vectors, labels, cv=folds)


def score(task, guess_of):
    """Return the task's accuracy with a judge that gives these labels to the texts."""
    items = task.item_set.items
    values = [100.0 * (guess_of[item.text] == item.label) for item in items]
    return score_rows(task.scorecard.metrics[0], items, values).value


def rows():
    encode = Encoder()
    for subset in ("emotion", "style"):
        tasks = [build_task(name, data_dir=BENCHMARK) for name in (subset, f"{subset}_crossed")]
        label_of = {item.text: item.label for item in tasks[0].item_set.items}
        vectors, labels = encode(list(label_of)), list(label_of.values())
        guesses = {"linear, five folds": linear_classifier(vectors, labels)}
        if subset == "emotion":
            guesses = {"nearest of five sentences": nearest_sentence(vectors, encode), **guesses}
        for method, guessed in guesses.items():
            guess_of = dict(zip(label_of, guessed, strict=True))
            figures = (
                100 * np.mean(guessed == labels),
                *(score(task, guess_of) for task in tasks),
                100 / len(set(labels)),
            )
            yield subset, str(len(labels)), method, *(f"{figure:.1f}" for figure in figures)


if __name__ == "__main__":
    table(["task", "texts", "method", "% of texts", "benchmark", "crossed", "chance"], rows())
