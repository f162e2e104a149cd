"""How often `p_adjusted` finds an effect among four arms and five correlated metrics.

Run ``python -m benchmarks.coverage.experiment [RUNS]``.
"""

import sys

import joblib
import numpy as np
import pandas as pd

import fastboot as fb


def draw_users(rng, arm_size, lift):
    """Return a row for each user. The last arm is more active, by the factor `lift`."""
    arm = np.arange(4).repeat(arm_size)
    activity = rng.gamma(2, 2, len(arm)) * np.where(arm == 3, lift, 1)
    views = rng.poisson(3 * activity)
    clicks = rng.binomial(views, 0.2)
    bought = rng.binomial(clicks, 0.04) > 0
    revenue, minutes = bought * rng.lognormal(3, 1.5, len(arm)), rng.gamma(views + 1)
    columns = {"views": views, "clicks": clicks, "bought": bought, "revenue": revenue}
    return pd.DataFrame(columns | {"minutes": minutes, "arm": arm})


def detect_effect(seed, arm_size, lift):
    """Return whether `p_adjusted` and Holm reject: in any arm if `lift` is 1, else in the last."""
    rng = np.random.default_rng([seed, arm_size])
    options = {"n_resamples": 1999, "random_state": rng, "n_jobs": 1}
    table = fb.compare(draw_users(rng, arm_size, lift), between="arm", **options).to_frame()
    return ((table if lift == 1 else table.loc[3])[["p_adjusted", "p_holm"]] < 0.05).any()


def main(run_count):
    print("| users in an arm | lift | `p_adjusted` | Holm |\n|--:|--:|--:|--:|")
    for arm_size, lift in [(300, 1), (3000, 1), (300, 1.15), (3000, 1.05)]:
        tasks = (joblib.delayed(detect_effect)(seed, arm_size, lift) for seed in range(run_count))
        fastboot_rate, holm_rate = np.mean(joblib.Parallel(-1)(tasks), axis=0)
        print(f"| {arm_size:,} | {lift - 1:.0%} | {fastboot_rate:.1%} | {holm_rate:.1%} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
