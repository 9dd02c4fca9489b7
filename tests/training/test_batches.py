from itertools import islice

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctrbench.data.rows import Rows
from ctrbench.training import loader
from ctrbench.training.distributed import Ranks
from ctrbench.training.loader import Loader


def feed(rows, batch_size, ranks=None, weights=None):
    ids = np.arange(1, rows + 1, dtype=np.int32)[:, None].repeat(3, 1)
    split = Rows(ids, None, np.zeros(rows, np.uint8), weights)
    return Loader(split, batch_size, 1, torch.device("cpu"), ranks or Ranks())


def rows_of(source, first, count):
    return [batch.ids[:, 0].tolist() for batch in islice(source.batches(first), count)]


@given(st.integers(1, 700), st.integers(1, 90), st.integers(0, 30))
def test_each_epoch_reads_every_row_once_from_wherever_it_starts(monkeypatch, rows, size, first):
    monkeypatch.setattr(loader, "_WINDOW_ROWS", 200)
    source = feed(rows, size)
    steps = source.steps_per_epoch
    unbroken = rows_of(source, 0, first + 2 * steps)
    for epoch in (unbroken[:steps], unbroken[steps : 2 * steps]):
        assert sorted(np.concatenate(epoch)) == list(range(1, rows + 1))
    assert rows_of(source, first, 2 * steps) == unbroken[first:]
    assert source.rows_in(first) == sum(map(len, unbroken[:first]))


def test_a_batch_spans_a_file_that_is_many_windows_long():
    first = next(loader.shuffled_windows(5_000_000, 1024, seed=1, epoch=0))[:1024]
    assert np.bincount(first // 500_000, minlength=10).min() > 60


def test_processes_share_out_each_batch_and_its_weight():
    weights = np.linspace(1, 3, 11, dtype=np.float32)
    whole = next(feed(11, 11, weights=weights).batches(0))
    parts = [next(feed(11, 11, Ranks(r, 3), weights).batches(0)) for r in range(3)]
    assert torch.equal(torch.cat([part.ids for part in parts]), whole.ids)
    torch.testing.assert_close(sum(part.weights.sum() for part in parts), torch.tensor(1.0))
