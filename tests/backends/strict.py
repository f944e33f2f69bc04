"""A backend for array-api-strict, as a model for one of your own."""

import array_api_strict
import numpy as np

from tenet.backends import LoopBackend

# Like a GPU's memory, this device cannot be read by NumPy.
DEVICE = array_api_strict.Device("device1")
HOST = array_api_strict.Device("CPU_DEVICE")


class StrictBackend(LoopBackend):
    """Register an instance, and then call ``t.to_backend("strict")``."""

    name, xp = "strict", array_api_strict

    def owns(self, array):
        """Whether the array says that it belongs to our library."""
        namespace = getattr(array, "__array_namespace__", None)
        return namespace is not None and namespace() is self.xp

    def asarray(self, array, beside=None):
        """A NumPy array on the device of `beside`, or else on ours."""
        if self.owns(array):
            return array
        device = beside.device if self.owns(beside) else DEVICE
        return self.xp.asarray(array, device=device)

    def to_host(self, array):
        """The one way back to NumPy."""
        return np.asarray(array.to_device(HOST))

    def move(self, flat, plan):
        """Carry out a plan's table; the data stay on the device.

        The table says ``target[targets] += weights * flat[sources]``. The
        standard can gather but not scatter, so we work in rounds. In each,
        every entry of the target fetches one of its terms, or else a zero.
        """
        xp, size = self.xp, plan.target.size
        table = plan.table if plan.keeps_table else plan.make_table()
        weights = self.asarray(np.append(table.weights, 0), flat)
        single = xp.finfo(flat.dtype).bits == 32
        dtype = np.dtype("f" if single else "d")
        weights = self.astype(weights, table.result_type(dtype))
        padded = xp.concat([flat, xp.zeros_like(weights[-1:])])
        sources = np.append(table.sources, flat.size)  # the last is the zero

        target = xp.zeros(size, dtype=padded.dtype, device=flat.device)
        waiting = np.arange(len(table.targets))
        while waiting.size:
            ends = table.targets[waiting]
            entries, first = np.unique(ends, return_index=True)
            links = np.full(size, len(table.targets))
            links[entries] = waiting[first]
            terms = self.take(padded, sources[links])
            target = target + self.take(weights, links) * terms
            waiting = np.delete(waiting, first)
        return target
