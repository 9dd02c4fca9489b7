"""The same search on rows in memory, for `CTRClassifier("auto")`."""

import logging
from collections.abc import Callable
from functools import lru_cache

from ctrbench import experiment
from ctrbench.auto.search import Candidate, Scores, applied, search
from ctrbench.config.schema import DataSettings, Settings
from ctrbench.data.dataset import Dataset
from ctrbench.ensemble.blend import blend_weights
from ctrbench.errors import RunError, UserError
from ctrbench.inference.members import combine
from ctrbench.inference.trained import TrainedModel

log = logging.getLogger(__name__)


def fit_auto(settings: Settings, prepare: Callable[[DataSettings], Dataset]) -> TrainedModel:
    models: list[TrainedModel] = []
    scores: list[Scores] = []
    errors: list[Exception] = []

    @lru_cache(2)
    def prepared(data: str) -> Dataset:
        return prepare(DataSettings.model_validate_json(data))

    def train(candidate: Candidate) -> Scores | None:
        own = applied(settings, candidate)
        try:
            data = prepared(own.data.model_dump_json())
            models.append(TrainedModel(data.encoder, experiment.train(own, data).eval(), own.model))
        except (UserError, RunError) as error:
            log.warning("auto goes on without %s: %s", candidate["model"], error)
            errors.append(error)
            return None
        scores.append(Scores(data.valid.labels, models[-1].score(data.valid), data.valid.weights))
        return scores[-1]

    search(len(prepared(settings.data.model_dump_json()).encoder.fields), settings, train)
    if not models:
        raise errors[0]
    labels, _, weights = scores[0]
    return combine(models, blend_weights(labels, [each.logits for each in scores], weights))
