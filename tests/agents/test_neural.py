"""Compare the neural model with torch's modules, autograd and Adam optimizer."""

import copy
import sys
from itertools import pairwise

import numpy as np
import pytest
import torch
from pytest import approx

import cosim
from agents.driving import create_learner, create_trip, drive_trips, predict_targets, send_feedback
from cosim.hosting.spec import parse_spec


def create_reference_module(model):
    linears = [torch.nn.Linear(*shape) for shape in pairwise(model.layer_sizes)]
    for linear, layer in zip(linears, model.layers, strict=True):
        linear.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
    return torch.nn.Sequential(*[part for linear in linears for part in (linear, torch.nn.ReLU())][:-1])


def flatten_tensors(tensors):
    """Concatenate a module's parameters, or their gradients, in the model's order."""
    return torch.cat([tensor.detach().t().flatten() for tensor in tensors]).numpy()


def compute_gradients(module, inputs):
    return np.array([flatten_tensors(torch.autograd.grad(module(x)[0], list(module.parameters()))) for x in inputs])


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_bound_matches_explicit_gradients(grid, layers):
    learner = create_learner("neural-ucb:nu=0.7,ridge=2,units=8", grid, layers=layers)
    drive_trips(learner, range(10))
    costs = learner.costs(create_trip(30_000))
    module = create_reference_module(learner.model)
    precisions = learner.model.precisions.numpy().copy()
    inputs = learner.model.encode_inputs(slice(None), 30_000.0)
    gradients = compute_gradients(module, inputs)
    deviations = np.sqrt((gradients**2 / precisions).sum(axis=1))
    assert costs == approx(10 * (module(inputs).detach().numpy()[:, 0] - 0.7 * deviations), abs=1e-3)
    send_feedback(learner, [3, 5, 3], [1, 2, 3], 30_000)
    assert learner.model.precisions.numpy() == approx(precisions + (gradients[[3, 5, 3]] ** 2).sum(axis=0), rel=1e-4)


def test_ridge_initializes_z_and_scales_the_variance_of_neural_ts(grid):
    ucb = create_learner("neural-ucb:ridge=4,nu=1", grid)
    ts = create_learner("neural-ts:ridge=4,nu=1", grid)
    gradients = compute_gradients(create_reference_module(ts.model), ts.model.encode_inputs(slice(None), 0.0))
    norms = np.linalg.norm(gradients, axis=1)
    noise = copy.deepcopy(ts.rng).standard_normal(len(grid))
    # The untrained network predicts 0.
    assert ucb.costs(create_trip()) == approx(-10 * norms / 2, rel=1e-4)
    assert ts.costs(create_trip()) == approx(10 * norms * noise, rel=1e-4)


def test_training_is_adam_on_squared_error(grid):
    learner = create_learner("neural-ts:steps=20,batch=16,rate=0.01", grid)
    edges = np.arange(40)
    times = np.linspace(3, 30, 40)
    send_feedback(learner, edges, times, 5000)
    module = create_reference_module(learner.model)
    initial_parameters = flatten_tensors(module.parameters())
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    for batch in copy.deepcopy(learner.rng).integers(40, size=320).reshape(20, 16):
        optimizer.zero_grad()
        outputs = module(learner.model.encode_inputs(edges[batch], 5000.0))[:, 0]
        errors = outputs - torch.tensor(times[batch] / 10).float()
        (errors.square().mean() / 2).backward()
        optimizer.step()
    predict_targets(learner)
    parameters = learner.model.parameters.numpy()
    assert parameters == approx(flatten_tensors(module.parameters()), abs=1e-4)
    assert np.abs(parameters - initial_parameters).max() > 0.05


def test_thread_count_is_restored(grid):
    original_count = torch.get_num_threads()
    torch.set_num_threads(3)
    drive_trips(create_learner("neural-ts", grid), range(2))
    final_count = torch.get_num_threads()
    torch.set_num_threads(original_count)
    assert final_count == 3


def test_missing_torch_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(cosim.UserError, match=r"pip install torch"):
        parse_spec("neural-ucb")


@pytest.mark.parametrize("device", ["abacus", "cuda:99", "meta"])
def test_unavailable_device_raises_user_error(device):
    with pytest.raises(cosim.UserError, match="device=cpu"):
        create_learner(f"neural-ts:device={device}")
