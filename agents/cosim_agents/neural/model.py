"""A ReLU network f whose gradient g measures its uncertainty.

The variance is Σ g² / Z over the parameters, where Z = ridge + Σ g² over the observations. The gradient of a weight is
its input times its unit's delta (the derivative of f by the unit's preactivation), so g is never stored for each edge.
Training uses the same deltas: on a network this small, autograd's overhead makes a decision about 60% slower.
"""

import math
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim.adam import adam

import cosim
from cosim_agents.checkpoint import KeyTable, State
from cosim_agents.composed import Model
from cosim_agents.features import ALL_EDGES, EdgeFeatures
from cosim_agents.learner import Floats, Ints, Observations
from cosim_agents.policies import Decision, Prediction

BLOCK_SIZE = 1024  # edges evaluated at once, so that the activations stay in the CPU cache


@dataclass(frozen=True, kw_only=True)
class NeuralConfig:
    """The hyperparameters of a `NeuralModel`. `NeuralAgent` describes them."""

    hidden_sizes: tuple[int, ...]
    ridge: float
    output_scale: float
    learning_rate: float
    step_count: int
    batch_size: int
    device: str


class Layer(NamedTuple):
    """Views of a flat tensor that has one value for each parameter."""

    weight: torch.Tensor  # inputs by outputs
    bias: torch.Tensor


class NeuralModel(Model):
    """One network for all edges, trained with Adam on squared error before each decision that follows new data."""

    checkpoint_keys: ClassVar[KeyTable] = {"fresh": "needs_training"}

    def __init__(
        self,
        features: EdgeFeatures,
        config: NeuralConfig,
        rng: np.random.Generator,
        get_history: Callable[[], Observations],
    ) -> None:
        """Initialize the weights.

        Args:
            features: The model's inputs and targets.
            config: The hyperparameters.
            rng: The source of the initial weights and of the batches.
            get_history: Returns the training data.
        """
        self.features = features
        self.config = config
        self.rng = rng
        self.get_history = get_history
        contexts = features.build_contexts(ALL_EDGES, cosim.DAY / 2)
        self.input_means = contexts.mean(axis=0)
        # A column that is constant over the edges, such as the time of day, is scaled as if uniform on [0, 1].
        self.input_scales = np.where(np.ptp(contexts, axis=0) > 0, contexts.std(axis=0), 12**-0.5)
        self.layer_sizes = (contexts.shape[1], *config.hidden_sizes, 1)

        self.state_matrix = self._create_state_matrix()
        self.parameters, self.precisions, self.first_moments, self.second_moments = self.state_matrix
        self.adam_step_count = torch.zeros((), device=config.device)
        self.layers = self._split_layers(self.parameters)
        self.precision_layers = self._split_layers(self.precisions)
        self.loss_gradient = torch.empty_like(self.parameters)
        self.loss_gradient_layers = self._split_layers(self.loss_gradient)
        self.edge_inputs = self.encode_inputs(ALL_EDGES, 0.0)
        self.needs_training = False

    def reset(self) -> None:
        """Reset Z. The weights are kept, and are then trained only on the observations in the window."""
        self.precisions.fill_(self.config.ridge)

    def learn(self, new: Observations) -> None:
        """Add the squared gradients of observations to Z, and schedule training.

        Args:
            new: The latest observations.
        """
        with _use_one_thread():
            _, inputs, deltas = self._compute_gradient_factors(self.encode_inputs(new.edges, new.clock))
            for precision, layer_input, delta in zip(self.precision_layers, inputs, deltas, strict=True):
                squared_delta = delta.square_()
                precision.weight.addmm_(layer_input.square().T, squared_delta)
                precision.bias.add_(squared_delta.sum(0))
        self.needs_training = True

    def predict(self, decision: Decision) -> Prediction:
        """Train the network if there are new observations, and evaluate it.

        Args:
            decision: The source of the time of day.

        Returns:
            f and √(gᵀ Z⁻¹ g) for each edge, in seconds.
        """
        with _use_one_thread():
            if self.needs_training:
                self._train_network(self.get_history())
                self.needs_training = False
            self.edge_inputs[:, -1] = (decision.clock / cosim.DAY - self.input_means[-1]) / self.input_scales[-1]
            variance_layers = self._split_layers(1 / self.precisions)
            blocks = [self._predict_block(block, variance_layers) for block in self.edge_inputs.split(BLOCK_SIZE)]
            means, variances = torch.cat(blocks, dim=1).cpu().numpy().astype(np.float64)
        return Prediction(self.config.output_scale * means, self.config.output_scale * np.sqrt(variances))

    def export_state(self) -> State:
        """Return copies of the parameters, Z and the optimizer's state."""
        return super().export_state() | {
            "table": self.state_matrix.cpu().numpy().copy(),
            "trained": np.array(int(self.adam_step_count)),
        }

    def restore_state(self, state: State) -> None:
        """Restore the parameters, Z and the optimizer's state.

        Args:
            state: The arrays of a checkpoint.
        """
        super().restore_state(state)
        self.state_matrix.copy_(self._create_tensor(state["table"]))
        self.adam_step_count.fill_(state["trained"].item())

    def encode_inputs(self, edges: Ints | slice, clock: Floats | float) -> torch.Tensor:
        """Standardize the context vectors of some edges.

        Args:
            edges: The edge indices.
            clock: The time of day in seconds: one for all edges, or one for each.

        Returns:
            A row of network inputs for each edge.
        """
        return self._create_tensor((self.features.build_contexts(edges, clock) - self.input_means) / self.input_scales)

    def _create_tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.config.device)

    def _create_state_matrix(self) -> torch.Tensor:
        """Create four rows with a value for each parameter: its value, Z, and Adam's first and second moments."""
        # He initialization. The last layer is 0, so that the first prediction is a target of 0.
        layers = [
            self.rng.normal(0, math.sqrt(2 / input_size), (input_size + 1) * output_size)
            for input_size, output_size in pairwise(self.layer_sizes)
        ]
        layers[-1][:] = 0
        parameters = np.concatenate(layers)
        try:
            state_matrix = self._create_tensor(np.vstack([parameters, np.zeros((3, len(parameters)))]))
            state_matrix.cpu()  # fails on a device that stores no data
        except (RuntimeError, AssertionError, ImportError) as error:
            raise cosim.UserError(f"torch cannot use device={self.config.device}: {error}. Try device=cpu.") from None
        return state_matrix

    def _split_layers(self, values: torch.Tensor) -> list[Layer]:
        shapes = [(input_size + 1, output_size) for input_size, output_size in pairwise(self.layer_sizes)]
        parts = values.split([math.prod(shape) for shape in shapes])
        matrices = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return [Layer(matrix[:-1], matrix[-1]) for matrix in matrices]

    def _compute_gradient_factors(
        self, network_input: torch.Tensor
    ) -> tuple[torch.Tensor, list[torch.Tensor], list[torch.Tensor]]:
        """Return the network's output, and each layer's inputs and deltas, with a row for each input row."""
        inputs = [network_input]
        for layer in self.layers[:-1]:
            inputs.append(torch.addmm(layer.bias, inputs[-1], layer.weight).relu_())
        output_layer = self.layers[-1]
        output = torch.addmv(output_layer.bias, inputs[-1], output_layer.weight[:, 0])
        # From the last layer to the first. The sign of a ReLU's output is its derivative.
        deltas = [network_input.new_ones(len(network_input), 1), inputs[-1].sign().mul_(output_layer.weight.T)]
        for layer, layer_input in zip(self.layers[-2:0:-1], inputs[-2:0:-1], strict=True):
            deltas.append((deltas[-1] @ layer.weight.T).mul_(layer_input.sign()))
        return output, inputs, deltas[::-1]

    def _predict_block(self, network_input: torch.Tensor, variance_layers: list[Layer]) -> torch.Tensor:
        """Return two rows: f and gᵀ Z⁻¹ g."""
        output, inputs, deltas = self._compute_gradient_factors(network_input)
        terms = [
            torch.addmm(variance.bias, layer_input * layer_input, variance.weight).mul_(delta.square_()).sum(1)
            for variance, layer_input, delta in zip(variance_layers, inputs, deltas, strict=True)
        ]
        return torch.stack([output, torch.stack(terms).sum(0)])

    def _train_network(self, history: Observations) -> None:
        if not len(history.edges):
            return
        batch_size = self.config.batch_size
        indices = self.rng.integers(len(history.edges), size=self.config.step_count * batch_size)
        samples = Observations._make(column[indices] for column in history)
        inputs = self.encode_inputs(samples.edges, samples.clock)
        targets = self._create_tensor(self.features.compute_targets(samples) / self.config.output_scale)
        for batch_inputs, batch_targets in zip(inputs.split(batch_size), targets.split(batch_size), strict=True):
            self._update_loss_gradient(batch_inputs, batch_targets)
            # The functional form, because `torch.optim.Adam` imports the compiler, which takes seconds.
            adam(
                params=[self.parameters],
                grads=[self.loss_gradient],
                exp_avgs=[self.first_moments],
                exp_avg_sqs=[self.second_moments],
                max_exp_avg_sqs=[],
                state_steps=[self.adam_step_count],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.config.learning_rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )

    def _update_loss_gradient(self, network_input: torch.Tensor, targets: torch.Tensor) -> None:
        """Set `loss_gradient` to the gradient of half the mean squared error."""
        output, inputs, deltas = self._compute_gradient_factors(network_input)
        errors = output.sub_(targets).div_(len(targets))[:, None]
        for gradient, layer_input, delta in zip(self.loss_gradient_layers, inputs, deltas, strict=True):
            torch.mm(layer_input.T, delta.mul_(errors), out=gradient.weight)
            torch.sum(delta, 0, out=gradient.bias)


@contextmanager
def _use_one_thread() -> Generator[None]:
    """Use one thread: torch's summation order depends on its thread count, and threads slow a network this small."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(thread_count)
