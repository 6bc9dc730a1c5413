"""Which source earned an item its place in a fitted list."""

import numpy as np

from inference import features as f
from inference.inputs import share_of
from inference.live import Scene
from inference.network import HIDDEN
from inference.vectors import add_scaled, copy
from streams.kernels import Bytes, Floats, Ints, vector_step


@vector_step
def explain(scene: Scene, units: Floats, best: Ints, work: Floats, reasons: Bytes) -> None:
    """Name for each of the `best` places the source that raised its logit most above the shortlist's mean.

    An input's part is the logit's slope along it, times how far it lies above its mean. The mixture's part is
    shared out among the sources that make it up.
    """
    network, inputs, size = scene.model.network, scene.inputs, scene.shortlist.size[0]
    means, slopes, parts = work[0], work[1], work[2]
    for feature in range(f.INPUTS):
        total, row = np.float32(0), inputs[feature]
        for place in range(size):
            total += row[place]
        means[feature] = total / size
    for rank, place in enumerate(best):
        copy(slopes, network.linear)
        for h in range(HIDDEN):
            add_scaled(slopes, network.outputs[h] if units[h, place] > 0 else 0, network.hidden[h])
        mixture = np.float32(1e-12)
        for feature in range(f.LIFT):
            mixture += share_of(scene, feature) * scene.values[feature, place]
        # Even an item below the mean is there for some reason.
        shared = max(slopes[f.MIXTURE] * (inputs[f.MIXTURE, place] - means[f.MIXTURE]), 1e-3) / mixture
        parts[:] = 0
        for feature in range(f.MIXTURE):
            value, above = scene.values[feature, place], max(inputs[feature, place] - means[feature], 0)
            parts[f.SOURCE_OF[feature]] += slopes[feature] * above + shared * share_of(scene, feature) * value
        reason = -1
        for feature in range(f.MIXTURE):
            source = f.SOURCE_OF[feature]
            if scene.values[feature, place] > 0 and (reason < 0 or parts[source] > parts[reason]):
                reason = source
        reasons[rank] = max(reason, 0)
