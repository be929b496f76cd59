"""Start-up with stepeval beside start-up without it, as the median of several runs.

python -m benchmarks.startup
"""

from statistics import median

from benchmarks.measure import measure, scratch, table
from tests.support.commands import EMOTION

ONE_ROW_TASK = (
    "task: sums\ndataset_path: json\ndataset_kwargs: {data_files: {test: rows.jsonl}}\n"
    "test_split: test\ndoc_to_text: q\ndoc_to_target: a\nmetric_list: [{metric: exact_match}]\n"
)
TEXT_RUN = "lm_eval", "--model", "dummy", "--tasks", "sums", "--include_path", "."
RUNS = {
    "plain lm-eval, one row of a text task": (TEXT_RUN, "0"),
    "the same, with stepeval's patches": (TEXT_RUN, "1"),
    "one row of the trial": (("lm_eval", "--tasks", EMOTION, "--limit", 1), "1"),
    "the whole emotion trial": (("lm_eval", "--tasks", EMOTION), "1"),
}


def rows(folder):
    times = {name: [] for name in RUNS}
    for repeat in range(5):
        for name, (command, patches) in RUNS.items():
            variables = {"STEPEVAL_AUTOLOAD": patches, "STEPEVAL_CACHE_DIR": f"cache{repeat}"}
            times[name].append(measure(*command, folder=folder, **variables).seconds)
    plain = median(next(iter(times.values())))
    for name, seconds in times.items():
        yield name, f"{median(seconds):.1f} s", f"{median(seconds) / plain:.2f}×"


if __name__ == "__main__":
    with scratch() as folder:
        (folder / "sums.yaml").write_text(ONE_ROW_TASK)
        (folder / "rows.jsonl").write_text('{"q": "1+1", "a": "2"}\n')
        table(["run", "time", "beside plain lm-eval"], rows(folder))
