"""Score a regression on repeated 80/20 splits of a synthetic table of ten rows."""

import pandas as pd
from sklearn.linear_model import LinearRegression

import fastboot as fb

apartments = pd.DataFrame(
    {
        "area": [38, 45, 52, 60, 64, 71, 80, 88, 97, 120],
        "rooms": [1, 2, 2, 2, 3, 3, 3, 4, 4, 5],
        "rent": [610, 720, 760, 905, 930, 1080, 1130, 1310, 1370, 1750],
    }
)
X, y = apartments[["area", "rooms"]], apartments["rent"]
print(
    fb.evaluate(
        LinearRegression(),
        X,
        y,
        "mean_absolute_percentage_error",
        scheme=fb.Subsample(0.8),
        random_state=0,
    )
)
