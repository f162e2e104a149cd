"""Estimate the mean height in a school of 1,500 from a sample of 200. The heights are simulated."""

import numpy as np

import fastboot as fb

rng = np.random.default_rng(1)
population = rng.normal(165, 9, size=1500)
sample = rng.choice(population, 200, replace=False)

result = fb.bootstrap(sample, {"mean height (cm)": "mean"}, random_state=0)
print(result)
print(f"The population mean is {population.mean():.1f} cm.")
result.plot().figure.savefig("school_heights.png")
