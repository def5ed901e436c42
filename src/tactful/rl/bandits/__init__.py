"""Multi-armed bandits, and the ten-armed testbed (Sutton and Barto, chapter 2)."""

from tactful.rl.bandits.methods import Bandit, BetaThompson, EpsilonGreedy, Gradient, Thompson, play, testbed
from tactful.rl.td.explorers import UCB

__all__ = ["UCB", "Bandit", "BetaThompson", "EpsilonGreedy", "Gradient", "Thompson", "play", "testbed"]
