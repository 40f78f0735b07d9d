"""Rates players from their games (the Bradley-Terry model), with result reuse.

Each league's games are a block. A league whose ratings have settled is no longer computed, while
the others go on. Run it with `python sdk/examples/ratings.py`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wattnap_sdk import IterativeJob, iterate

LEAGUES, LEAGUE_PLAYERS = 6, 2000
PLAYERS = LEAGUES * LEAGUE_PLAYERS
TOLERANCE = 1e-3

Vector = NDArray[np.float64]
Games = NDArray[np.int64]
# For each player: the games won, and the wins that the ratings expect, over the strength.
Wins = tuple[Vector, Vector]


class Ratings(IterativeJob[Vector, Wins]):
    """The Bradley-Terry iteration, whose state is every player's rating."""

    def map(self, games: Games, ratings: Vector, /) -> Wins:
        """Count each player's wins in one league, and the exposure that ratings are divided by."""
        winners, losers = games.T
        chance = 1 / (1 + np.exp(ratings[losers] - ratings[winners]))
        expected = np.bincount(winners, chance, PLAYERS) + np.bincount(losers, 1 - chance, PLAYERS)
        return np.bincount(winners, minlength=PLAYERS).astype(float), expected / np.exp(ratings)

    def reduce(self, results: Sequence[Wins], ratings: Vector, /) -> Vector:
        """Compute new ratings from all leagues, with a prior of two wins and two losses."""
        won, exposure = np.sum(results, axis=0)
        # Two wins and two losses against a player rated 0 keep the unbeaten finite.
        return np.asarray(np.log((won + 2) / (exposure + 4 / (np.exp(ratings) + 1))))

    def difference(self, stored: Vector, current: Vector, /) -> Vector:
        """Return how far each rating has moved, in units of the tolerance."""
        return np.abs(current - stored) / TOLERANCE

    def relevance(self, result: Wins, /) -> Vector:
        """Give equal shares to the players of this block, and none to the rest."""
        plays = result[1] > 0
        return np.asarray(plays / plays.sum())

    def converged(self, before: Vector, after: Vector, /) -> bool:
        """Return whether no rating moved by as much as the tolerance."""
        return bool(np.abs(after - before).max() < TOLERANCE)


def play(league: int, rng: np.random.Generator) -> Games:
    """Generate a league's games. Each league plays twice as many as the one before."""
    skills = rng.normal(size=LEAGUE_PLAYERS)
    games = rng.integers(LEAGUE_PLAYERS, size=(LEAGUE_PLAYERS * 2**league // 2, 2))
    upset = skills[games[:, 0]] + rng.logistic(size=len(games)) < skills[games[:, 1]]
    games[upset] = games[upset, ::-1]
    return games + league * LEAGUE_PLAYERS


generator = np.random.default_rng(0)
blocks = [play(league, generator) for league in range(LEAGUES)]
exact = iterate(Ratings(), blocks, np.zeros(PLAYERS), reuse_threshold=0)
reused = iterate(Ratings(), blocks, np.zeros(PLAYERS), reuse_threshold=0.05)
print(f"Exact: {exact.report}")
print(f"With reuse: {reused.report}")
print(f"Largest difference in a rating: {np.abs(reused.state - exact.state).max():.2g}")
