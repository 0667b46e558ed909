"""Plain PyPOTS, with nothing of gapfarm's: scale, fit, impute and score each job given.

python benchmarks/bare.py JOB.json...
"""

import json
import sys
from pathlib import Path

import numpy as np
import pypots.imputation
import torch
from pypots.imputation.fits import FITS


def naive(imputer, job, rows):
    return imputer.impute({"X": rows[np.newaxis]})[0]


def factorisation(imputer, job, rows):
    imputer.fit({"X": rows[np.newaxis]})
    return (imputer.model.backbone.F @ imputer.model.backbone.X).T


def network(imputer, job, rows):
    steps, rows = imputer.n_steps, rows.astype(np.float32)
    starts = range(0, len(rows) - steps + 1, job["stride"])
    imputer.fit({"X": np.stack([rows[start : start + steps] for start in starts])})
    padded = np.pad(rows, [(0, -len(rows) % steps), (0, 0)], constant_values=np.nan)
    filled = imputer.impute({"X": padded.reshape(-1, steps, rows.shape[1])})
    return filled.reshape(padded.shape)[: len(rows)]


def mae(job):
    case = np.load(job["case"])
    visible = np.hstack([np.where(case["hidden"], np.nan, case["truth"]), case["calendar"]])
    mean, std = np.nanmean(visible, axis=0), np.nanstd(visible, axis=0, ddof=1)
    np.random.seed(job["seed"])
    torch.manual_seed(job["seed"])
    kind = FITS if job["model"] == "FITS" else getattr(pypots.imputation, job["model"])
    method = {"naive": naive, "factorisation": factorisation, "network": network}[job["method"]]
    filled = method(kind(**job["arguments"]), job, (visible - mean) / std) * std + mean
    own = slice(case["truth"].shape[1])
    return (np.abs(filled[:, own] - case["truth"]) / std[own])[case["scored"]].mean()


for path in map(Path, sys.argv[1:]):
    path.with_suffix(".mae").write_text(str(mae(json.loads(path.read_text()))))
