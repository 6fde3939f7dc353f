"""The structure of the published agents: a model predicts travel times, and a policy turns them into costs."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import cosim
from cosim_agents.checkpoint import KeyTable, State, export_attributes, restore_attributes
from cosim_agents.features import EdgeFeatures
from cosim_agents.learner import Floats, Learner, Observations
from cosim_agents.policies import Decision, Policy, Prediction, describe_decision


class ConditionalDefault(dict[str, Any]):
    """The two defaults of an option. It is a dictionary on the class, so that `run.json` records both."""

    def __get__(self, agent: ComposedAgent[Any] | None, owner: type) -> Any:
        if agent is None:
            return self
        return self["informed" if agent.informed else "plain"]


def define_defaults(plain: Any, *, informed: Any) -> Any:
    """Define the default of an option that depends on the option `informed`.

    Args:
        plain: The default with `informed=false`.
        informed: The default with `informed=true`.

    Returns:
        A descriptor to assign to the option's class attribute.
    """
    return ConditionalDefault(plain=plain, informed=informed)


class Model(ABC):
    """A regression model of each edge's target (see `EdgeFeatures`)."""

    checkpoint_keys: ClassVar[KeyTable]

    @abstractmethod
    def reset(self) -> None:
        """Discard all observations. It is called before any other method."""

    @abstractmethod
    def learn(self, new: Observations) -> None:
        """Update the model.

        Args:
            new: The latest observations. An edge may occur more than once.
        """

    @abstractmethod
    def predict(self, decision: Decision) -> Prediction:
        """Predict the target of each edge.

        Args:
            decision: The current decision.

        Returns:
            A new prediction, which the caller may modify.
        """

    def export_state(self) -> State:
        """Return copies of the model's arrays, by checkpoint key."""
        return export_attributes(self, self.checkpoint_keys)

    def restore_state(self, state: State) -> None:
        """Restore the model.

        Args:
            state: The arrays of a checkpoint.
        """
        restore_attributes(self, self.checkpoint_keys, state)


class ComposedAgent[M: Model](Learner):
    """A published agent. A subclass declares its options, and creates a model and a policy from them."""

    informed: bool = False  # learn the delay over the free-flow time, use all features, and skip random opening trips

    @abstractmethod
    def create_model(self, features: EdgeFeatures) -> M:
        """Create the model.

        Args:
            features: The model's inputs and targets.

        Returns:
            The untrained model.
        """

    @abstractmethod
    def create_policy(self) -> Policy:
        """Create the exploration policy."""

    def setup(self) -> None:
        """Create the model and the policy."""
        self.edge_features = EdgeFeatures(self.network, self.informed)
        self.model = self.create_model(self.edge_features)
        self.policy = self.create_policy()
        super().setup()

    def reset(self) -> None:
        """Reset the model."""
        self.model.reset()

    def learn(self, new: Observations) -> None:
        """Update the model.

        Args:
            new: The latest observations.
        """
        self.model.learn(new)

    def costs(self, trip: cosim.Trip) -> Floats:
        """Apply the policy to the predicted travel times.

        Args:
            trip: The route request.

        Returns:
            A cost for each edge.
        """
        decision = describe_decision(self, trip)
        prediction = self.model.predict(decision)
        prediction.mean = self.edge_features.offsets + prediction.mean
        return self.policy.compute_costs(prediction, decision, self.rng)

    def state(self) -> State:
        """Return copies of the history and of the model's arrays."""
        return super().state() | self.model.export_state()

    def restore(self, state: State) -> None:
        """Restore the history and the model.

        Args:
            state: The arrays that `state` returned.
        """
        super().restore(state)
        self.model.restore_state(state)
