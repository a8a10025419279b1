import pytest

from clickwise.features.training import fit_features
from clickwise.simulation.news import simulate_news


@pytest.fixture(scope="session")
def news():
    return simulate_news(1500, 12, days=4, users=40, seed=3)


@pytest.fixture(scope="session")
def fitted(news):
    """Copy the featurizer before telling it anything."""
    return fit_features(news.log, documents=news.documents)
