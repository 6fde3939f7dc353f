"""The options and the opening phase that the tree ensemble agents share."""

from abc import abstractmethod
from typing import Annotated, ClassVar

from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt, PositiveInt

import cosim
from cosim_agents.composed import ComposedAgent, define_defaults
from cosim_agents.ensemble.forest import RandomForestTrainer
from cosim_agents.ensemble.model import TreeEnsembleModel, TreeTrainer
from cosim_agents.features import EdgeFeatures
lazy from cosim_agents.ensemble.boosting import GradientBoostingTrainer

type Fraction = Annotated[float, Field(gt=0, le=1)]


class TreeEnsembleAgent(ComposedAgent[TreeEnsembleModel]):
    """An agent that uses a `TreeEnsembleModel`. A subclass selects the trainer and the policy."""

    trees: PositiveInt = 100  # the size of the ensemble
    depth: PositiveInt = 6  # the maximum depth of a tree
    opening: NonNegativeInt = define_defaults(10, informed=0)  # trips on random costs before the first fit
    bins: Annotated[int, Field(ge=2)] = 64  # time-of-day bins, each with equally many departure times

    divides_variance_by_count: ClassVar[bool] = False

    @abstractmethod
    def create_trainer(self) -> TreeTrainer:
        """Create the algorithm that fits the trees."""

    def create_model(self, features: EdgeFeatures) -> TreeEnsembleModel:
        """Create the ensemble model.

        Args:
            features: The model's inputs and targets.

        Returns:
            The model, without trees.
        """
        return TreeEnsembleModel(features, self.create_trainer(), self.bins, self.divides_variance_by_count)

    def choose_route(self, trip: cosim.Trip) -> ArrayLike:
        """Refit the trees if that is due, and route on the policy's costs.

        Until there are trees, the costs are random, or the free-flow times if `informed` and after the opening phase.

        Args:
            trip: The route request.

        Returns:
            The edges of the route.
        """
        is_opening = self.decision_count <= self.opening
        if not is_opening:
            self.model.refit_if_due(self.decision_count, self.history)
        if self.model.trees:
            return super().choose_route(trip)
        costs = self.network.free_flow if self.informed and not is_opening else self.rng.random(len(self.network))
        return self.network.shortest_path(costs, trip.origin, trip.destination)

    def _create_boosting_trainer(self, learning_rate: float) -> TreeTrainer:
        return GradientBoostingTrainer(
            tree_count=self.trees, max_depth=self.depth, learning_rate=learning_rate, bin_count=self.bins
        )

    def _create_forest_trainer(self, feature_fraction: float) -> TreeTrainer:
        return RandomForestTrainer(
            tree_count=self.trees, max_depth=self.depth, feature_fraction=feature_fraction, rng=self.rng
        )
