"""The options that the neural agents share."""

from importlib.util import find_spec

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

import cosim
from cosim_agents.composed import ComposedAgent, Model, define_defaults
from cosim_agents.features import EdgeFeatures
lazy from cosim_agents.neural.model import NeuralConfig, NeuralModel


class NeuralAgent(ComposedAgent[Model]):
    """An agent that uses a `NeuralModel`."""

    nu: NonNegativeFloat = define_defaults(0.3, informed=0.03)  # multiplies the standard deviation; 0 is greedy
    units: PositiveInt = 32  # the width of each hidden layer
    layers: PositiveInt = 2  # the number of hidden layers
    ridge: PositiveFloat = 1.0  # the initial value of Z
    scale: PositiveFloat = 10.0  # the seconds that an output of 1 represents
    rate: PositiveFloat = define_defaults(0.003, informed=0.01)  # Adam's learning rate
    steps: PositiveInt = 8  # training steps before each decision that follows new observations
    batch: PositiveInt = 256  # observations sampled for each step
    device: str = "cpu"  # a torch device, such as cuda

    @classmethod
    def check_requirements(cls) -> None:
        """Raise `cosim.UserError` if torch is not installed."""
        if not find_spec("torch"):
            raise cosim.UserError("The neural agents need torch. Install it: pip install torch")

    def create_model(self, features: EdgeFeatures) -> Model:
        """Create the neural model.

        Args:
            features: The model's inputs and targets.

        Returns:
            The model, with random initial weights.
        """
        self.check_requirements()
        config = NeuralConfig(
            hidden_sizes=(self.units,) * self.layers,
            ridge=self.ridge,
            output_scale=self.scale,
            learning_rate=self.rate,
            step_count=self.steps,
            batch_size=self.batch,
            device=self.device,
        )
        return NeuralModel(features, config, self.rng, get_history=lambda: self.history)
