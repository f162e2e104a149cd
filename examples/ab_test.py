"""Analyze a simulated A/B test with four arms, from an event table with repeated users."""

import numpy as np
import pandas as pd

import fastboot as fb
from fastboot.statistics import quantile

rng = np.random.default_rng(0)
user = np.arange(8000).repeat(1 + rng.poisson(4, 8000))
arm = user % 4
views = 1 + rng.poisson(3, len(user))
click_rate = np.array([0.10, 0.10, 0.115, 0.09])[arm] * rng.uniform(0, 2, 8000)[user]
clicks = rng.binomial(views, click_rate)
events = pd.DataFrame(
    {
        "user": user,
        "arm": np.array(["control", "faster", "redesign", "banner"])[arm],
        "views": views,
        "clicks": clicks,
        "revenue": (rng.binomial(clicks, 0.1) > 0) * rng.lognormal(3, 1, len(user)),
        "latency": np.where(arm == 1, 105, 120) * rng.lognormal(0, 0.4, len(user)),
    }
)

metrics = {
    "clicks per view": (("clicks", "views"), "ratio"),
    "revenue per visit": ("revenue", "mean"),
    "p95 latency": ("latency", quantile(0.95)),
}
lifts = fb.compare(
    events,
    metrics,
    between="arm",
    baseline="control",
    groups="user",  # The unit of randomization is the user, not the visit.
    effect="relative",
    random_state=0,
)
print(lifts)
lifts.plot(simultaneous=True).figure.savefig("ab_test.png")
