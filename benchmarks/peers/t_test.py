"""Runs in SciPy's environment: Welch's one-sided t-test, after each of the candidate's runs.

It reads two arrays, the baseline's and the candidate's, by trial, measure and run. In each measure
more is worse. It writes the p-values, by trial, measure and the candidate's run.
"""

import io
import sys

import numpy as np
from scipy.stats import ttest_ind_from_stats


def p_values(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    runs = np.arange(1, new.shape[-1] + 1)
    mean = new.cumsum(-1) / runs
    variance = np.maximum((new**2).cumsum(-1) - runs * mean**2, 0) / (runs - 1)
    baseline = old.mean(-1, keepdims=True), old.std(-1, ddof=1, keepdims=True), old.shape[-1]
    found = ttest_ind_from_stats(
        mean, np.sqrt(variance), runs, *baseline, equal_var=False, alternative="greater"
    )
    return np.array(np.nan_to_num(found.pvalue, nan=1))


if __name__ == "__main__":
    arms, answer = np.load(io.BytesIO(sys.stdin.buffer.read())), io.BytesIO()
    with np.errstate(divide="ignore", invalid="ignore"):  # One run has no variance.
        np.save(answer, p_values(arms["old"], arms["new"]))
    sys.stdout.buffer.write(answer.getvalue())
