"""The network that training starts from."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gabalab.datasets import Images
from gabalab.errors import InputError
from gabalab.models.ping import PingNetwork
from gabalab.models.training.recipes import RECIPES, Recipe

__all__ = ["as_shipped", "continued", "first_network"]

SAMPLE = 3000  # images that the receptive fields are cut from and scaled on


def first_network(recipe: Recipe, images: Images, seed: int, classes: int) -> PingNetwork:
    """Each E cell starts with a patch of one training image as its receptive field.

    A cycle sees only a few dozen input spikes. A cell that answers to one stroke gets more from those than
    one with weights scattered over the whole image, and training from patches ends far more accurate.
    """
    rng = np.random.default_rng([seed, 0])
    pixels = images.pixels[rng.permutation(len(images))[:SAMPLE]]
    grid = np.indices(pixels.shape[1:]).reshape(pixels.ndim - 1, -1)
    sample = pixels.reshape(len(pixels), -1) / 255
    inked = sample[sample.any(axis=1)]
    if not len(inked):
        raise InputError("The training images are blank.")
    patches = inked[rng.integers(len(inked), size=recipe.exc)]
    for patch in patches:
        centre = grid[:, [rng.choice(len(patch), p=patch / patch.sum())]]
        patch *= np.exp(-((grid - centre) ** 2).sum(axis=0) / (2 * recipe.patch**2))
    # Halfway between equal norms and equal mean-square drives, so that rare strokes get some share.
    w_in = patches.T / ((patches**2).sum(axis=1) * ((inked @ patches.T) ** 2).mean(axis=0)) ** 0.25

    drawn = PingNetwork.random(seed, recipe.model, len(w_in), recipe.exc, recipe.inh, classes)
    w_in *= recipe.drive * (inked @ drawn.weights["w_in"]).mean() / (inked @ w_in).mean()
    weights = {**drawn.weights, "w_in": w_in, "w_out": rng.random((recipe.exc, classes))}
    return replace(drawn, weights={name: as_shipped(w) for name, w in weights.items()}, parameters=recipe.parameters)


def continued(recipe: Recipe, start: PingNetwork, images: Images) -> PingNetwork:
    """A network that is to be trained further. It keeps its model and sizes, and takes the recipe's parameters."""
    usual = recipe.model.name in (each.model.name for each in RECIPES.values())
    if recipe.model.name != start.model.name and not (usual and recipe.parameters.keys() <= start.parameters.keys()):
        raise InputError(
            f"{start.name} has the model {start.model.name!r}, and the recipe has {recipe.model.name!r}. "
            "To change its model, pass `start=network.with_model(model)`."
        )
    images.check_fits(start.sizes["input"], start.sizes["out"])
    return start.with_parameters(recipe.parameters)


def as_shipped(weights: NDArray) -> NDArray[np.float16]:
    """Weights are stored with 11 significant bits, and validated as stored."""
    return np.ascontiguousarray(weights, np.float16)
