"""Which ranking to believe: ratings, votes, tournaments and item response theory."""

from surescore.ranking._rank import rank
from surescore.ranking._result import ItemParameters, RankedModel, Ranking

__all__ = ["ItemParameters", "RankedModel", "Ranking", "rank"]
