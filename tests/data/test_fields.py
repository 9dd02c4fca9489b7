"""A new kind of field needs nothing but its class."""

import numpy as np
import pytest

from ctrbench import Encoder
from ctrbench.data.cells import as_text, keys
from ctrbench.data.encode.field import FIELD_TYPES, Field
from ctrbench.data.rows import Rows


@pytest.fixture
def clicks_of_other_rows(cache_folder):
    class OtherClicks(Field):
        """The clicks that the training rows have for a cell's value, less the row's own."""

        saved_as = kind = "other clicks"
        vocab_size = 1000

        @classmethod
        def requested(cls, settings, columns):
            yield cls("other clicks", "site", settings)

        def fit(self, rows):
            found = np.concatenate([keys(chunk["site"])[mask] for chunk, mask, _ in rows.chunks])
            self.arrays["keys"], inverse = np.unique(found, return_inverse=True)
            self.labels = rows.blocks.tallies[:, 1].astype(np.int32)
            self.arrays["clicks"] = np.bincount(inverse, self.labels).astype(np.int32)

        def encode_cells(self, cells):
            ids = self.arrays["clicks"][
                np.searchsorted(self.arrays["keys"][:-1], keys(as_text(cells)))
            ]
            none = np.zeros(len(ids), bool)
            return Rows(ids[:, None], unseen=none, missing=none)

        def encode_training(self, rows):
            encoded = self.encode(rows.chunk)
            encoded.ids[rows.mask, 0] -= self.labels[rows.start :][: rows.mask.sum()]
            return encoded

    yield
    del FIELD_TYPES["other clicks"]


@pytest.mark.usefixtures("clicks_of_other_rows")
def test_a_field_learns_from_labels_hides_a_rows_own_and_keeps_its_arrays(clicks, load, save):
    train, held_out = clicks[["site", "click"]][:200], clicks[["site", "click"]][200:]
    data = load(train, valid_path=save(held_out), test_path=save(held_out[::-1]))
    totals = train.groupby("site").click.sum()
    assert data.train.ids[:, 1].tolist() == (train.site.map(totals) - train.click).tolist()
    assert data.valid.ids[:, 1].tolist() == held_out.site.map(totals).tolist()
    data.encoder.save(folder := save("").parent / "encoder")
    np.testing.assert_array_equal(Encoder.load(folder).transform(held_out)[0], data.valid.ids)
