"""Print the median seconds that a loaded run takes to score a DataFrame of raw rows."""

import statistics
import sys
import timeit

import pandas as pd

import ctrbench
from ctrbench.runs.folder import RunFolder

run, file, rows = sys.argv[1], sys.argv[2], int(sys.argv[3])
data = RunFolder(run).config["data"]
texts = dict.fromkeys(data["categorical"], "str")
frame = pd.read_csv(file, sep="\t", names=data["columns"], dtype=texts, nrows=rows)
model = ctrbench.load(run)
model.predict(frame[:100])
times = timeit.repeat(lambda: model.predict(frame), number=1, repeat=100 if rows <= 100 else 1)
print(statistics.median(times))
