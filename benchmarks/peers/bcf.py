"""Fit stochtree's BCF to train.csv, and print each test row's effect and its 95% interval, with the CPU seconds."""

import time

import numpy as np
import pandas as pd
from stochtree import BCFModel

train, test = pd.read_csv("train.csv"), np.array(pd.read_csv("test.csv"), float)
y, z = np.array(train.pop("y"), float), np.array(train.pop("z"), float)
start, model = time.process_time(), BCFModel()
model.sample(
    X_train=np.array(train, float),
    Z_train=z,
    y_train=y,
    X_test=test,
    Z_test=np.ones(len(test)),
    num_gfr=10,
    num_burnin=0,
    num_mcmc=300,
    general_params={"random_seed": 0, "num_threads": 1},
)
draws = model.tau_hat_test
lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
table = {"effect": draws.mean(axis=1), "lower": lower, "upper": upper, "seconds": time.process_time() - start}
print(pd.DataFrame(table).to_csv(index=False))
