"""Duration-aware updates, for asynchronous reinforcement learning."""

import numpy as np

from surescore._base.arrays import AnyArray, is_tensor, result_dtype, to_numpy
from surescore._base.errors import InputError


def duration_weights(durations: AnyArray) -> AnyArray:
    """Weigh each action by the time that it took, so that quick ones do not dominate training.

    Where workers spend their time on actions in proportion to the policy, each action finishes at
    a rate of its probability over its duration. Weighing its gradient by the duration cancels that
    (Yang, He-Yueya and Liang, arXiv 2509.01684). As there, the weights are divided by their mean.

    If every action that is drawn reaches the learner exactly once, there is no such bias to
    cancel, and these weights would favour the slow actions.

    Parameters
    ----------
    durations : array_like or torch.Tensor
        How long each action of a batch took, in any one unit. None may be negative.

    Returns
    -------
    numpy.ndarray or torch.Tensor
        Weights of the same shape, with a mean of 1. A tensor gives a tensor on its own device,
        with no gradient. Multiply the advantages by them to make `position_weights`.

    Examples
    --------
    >>> surescore.rollouts.duration_weights([1.0, 1.0, 10.0])
    array([0.25, 0.25, 2.5 ])
    """
    try:
        given = to_numpy(durations)
        if given.dtype.kind not in "iufm":
            raise TypeError(given.dtype)
    except (TypeError, ValueError) as error:
        raise InputError("durations must be an array of numbers, such as seconds") from error
    values = given.astype(float)
    if bad := np.count_nonzero(~np.isfinite(values) | (values < 0)):
        raise InputError(f"durations has {bad:,} negative, missing or infinite values")
    if not values.any():
        raise InputError("durations must hold at least one value above 0")
    values /= values.max()  # Or the sum could overflow.
    values /= values.mean()
    if is_tensor(durations):
        import torch

        return torch.from_numpy(values).to(
            durations.device, getattr(torch, result_dtype(durations))
        )
    return values
