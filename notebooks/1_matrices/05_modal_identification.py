# %% [markdown]
# # Listening to a building
#
# A building sways at a few natural frequencies. They depend on its stiffness,
# so they drop when it is damaged. Can we find them from nothing but a record
# of its motion?
#
# This is *modal identification*, the job that the float32 kernels were made
# for. We will do it twice: from the ringing after a blow, with Gram-Schmidt,
# and from the trembling in the wind, with Householder.
#
# ## A building whose answer we know
#
# A *shear frame* is a stack of rigid floors joined by springy columns. With
# unit masses, the floors' displacements $z$ obey
#
# $$ \ddot z + D \dot z + K z = \text{force}. $$
#
# The eigenvectors of the stiffness $K$ are the **mode shapes**, and its
# eigenvalues are the squared angular frequencies $\omega^2$. We choose $D$ to
# give each mode a damping ratio $\zeta$ of 1.5%.

# %%
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import expm

from tenet import tiny

FLOORS, RATE, DAMPING = 5, 32.0, 0.015  # RATE is in samples per second


def stiffness(storeys: np.ndarray) -> np.ndarray:
    """Each storey resists the drift of its floor from the one below."""
    drift = np.eye(FLOORS) - np.eye(FLOORS, k=-1)
    return drift.T * storeys @ drift


healthy = stiffness(np.full(FLOORS, 900.0))
squares, true_shapes = np.linalg.eigh(healthy)
true_hz = np.sqrt(squares) / (2 * np.pi)

# A uniform frame has a closed form.
angles = np.arange(1, 2 * FLOORS, 2) * np.pi / (4 * FLOORS + 2)
assert np.allclose(true_hz, 30 * np.sin(angles) / np.pi)
true_hz.round(3)

# %% [markdown]
# Collect the displacements and velocities into a *state* $x$. From one sample
# to the next it is multiplied by a fixed matrix, and the sensors see a linear
# function of it, here the velocity of each floor:
#
# $$ x_{t+1} = A x_t + \text{kick}_t, \qquad y_t = C x_t + \text{noise}_t. $$

# %%
rng = np.random.default_rng(0)


def simulate(k: np.ndarray, kicks: np.ndarray, noise: float) -> np.ndarray:
    """A float32 record with a row per sample and a column per floor."""
    squares, shapes = np.linalg.eigh(k)
    d = shapes * (2 * DAMPING * np.sqrt(squares)) @ shapes.T
    step = expm(np.block([[0 * k, np.eye(FLOORS)], [-k, -d]]) / RATE)
    state, record = np.zeros(2 * FLOORS), np.empty(kicks.shape)
    for t, kick in enumerate(kicks):
        state = step @ state
        state[FLOORS:] += kick
        record[t] = state[FLOORS:]
    record += noise * record.std() * rng.standard_normal(record.shape)
    return record.astype(np.float32)


blow = np.zeros((256, FLOORS))
blow[0, 0] = 1
ringing = simulate(healthy, blow, noise=1e-4)
wind = rng.standard_normal((int(300 * RATE), FLOORS))
trembling = simulate(healthy, wind, noise=0.2)

# %% tags=["hide-input"]
_, axes = plt.subplots(2, figsize=(7, 3.4), sharex=True, layout="constrained")
titles = "after a blow", "in the wind"
for ax, record, title in zip(axes, (ringing, trembling), titles):
    ax.plot(np.arange(256) / RATE, record[:256, -1], linewidth=1)
    ax.set(ylabel="roof velocity")
    ax.set_title(title, loc="left", size=10)
ax.set(xlabel="time (s)")
plt.show()

# %% [markdown]
# ## From a record to a matrix
#
# If we can recover $A$ we are done, since each mode gives it a pair of
# eigenvalues $\lambda$ and $\bar\lambda$, with
#
# $$
# \text{rate} \cdot \ln\lambda
# = \omega \bigl(-\zeta + i\sqrt{1 - \zeta^2}\bigr).
# $$
#
# Left alone, a state $x$ produces the samples $Cx, CAx, CA^2x, \dots$. So any
# window of free motion, stacked into one long vector, is a combination of the
# columns of
#
# $$ O = \begin{pmatrix} C \\ CA \\ CA^2 \\ \vdots \end{pmatrix}. $$
#
# Now notice that $O$ without its first block equals $O$ without its last
# block, times $A$. That is a least-squares problem for $A$. Any other basis
# for the columns of $O$ will do as well: it changes the coordinates of the
# state, and leaves the eigenvalues alone. So both methods below have one task,
# to find that column space, and they share the last step.


# %%
class Modes(NamedTuple):
    hz: np.ndarray
    damping: np.ndarray
    shapes: np.ndarray  # a unit column per mode, as the sensors see it
    states: np.ndarray  # the same, in the coordinates of the basis


def windows(record: np.ndarray, length: int) -> np.ndarray:
    """Row t holds the samples from t to t + length - 1, end to end."""
    view = sliding_window_view(record, (length, record.shape[1]))
    return view.reshape(len(view), -1)


def modes(basis: np.ndarray, sensors: int, rate: float) -> Modes:
    """The oscillating modes of a basis for O, from the lowest up."""
    a = tiny.lstsq(basis[:-sensors], basis[sensors:])
    values, vectors = np.linalg.eig(a)
    poles = rate * np.log(values[values.imag > 0])
    order = np.argsort(abs(poles))
    poles, states = poles[order], vectors[:, values.imag > 0][:, order]
    shapes = basis[:sensors] @ states
    shapes /= np.linalg.norm(shapes, axis=0)
    omega = abs(poles)
    return Modes(omega / (2 * np.pi), -poles.real / omega, shapes, states)


# %% [markdown]
# ## After a blow: ERA
#
# The *eigensystem realisation algorithm* puts windows of the ringing side by
# side in a tall *Hankel matrix* $H$. Its columns span the space that we want,
# plus a little noise in every other direction.
#
# Gram-Schmidt gives $H = QR$, with a small $R$. To tell signal from noise we
# borrow the singular value decomposition from NumPy: $R = USV^T$ sorts
# perpendicular directions, the columns of $U$, by their weights $S$. The
# leading columns of $QU$ are the basis.


# %%
def era(record: np.ndarray, starts: int = 30) -> tuple[np.ndarray, ...]:
    """Candidate columns for O, the strongest first, and their weights."""
    hankel = windows(record, len(record) - starts + 1).T
    q, r = tiny.mgs(hankel)
    u, weights, _ = np.linalg.svd(r)
    return q @ u, weights


basis, weights = era(ringing)
assert weights[9] > 100 * weights[10]  # two states per floor, then noise

found = modes(basis[:, :10], FLOORS, RATE)
assert np.allclose(found.hz, true_hz, rtol=1e-4)
assert np.allclose(found.damping, DAMPING, rtol=1e-2)
found.hz.round(3)

# %% [markdown]
# The cleaner the record, the *worse* the condition of $H$, because only noise
# keeps its columns independent. This is where the second pass of Gram-Schmidt
# earns its cost.

# %%
hankel = windows(ringing, len(ringing) - 29).T
once = tiny.orthogonality(tiny.mgs(hankel, reorthogonalize=False)[0])
twice = tiny.orthogonality(tiny.mgs(hankel)[0])
assert np.linalg.cond(hankel) > 1e4
assert once > 1e-4 and twice < 3e-6
print(f"one pass: {once:.0e}   two passes: {twice:.0e}")

# %% [markdown]
# ## In the wind: SSI
#
# Nobody wants to hit a building, and the wind shakes it for free. But now
# unknown kicks arrive all the time, so no window is free motion.
#
# *Stochastic subspace identification* cuts each window into a past and a
# future. Kicks that have not happened yet cannot be predicted, so the part of
# the future that the past *does* predict is the free motion of the present
# state. That part lies in the columns of $O$.
#
# Put the pasts in the rows of $P$ and the futures in the rows of $F$, and
# factor both: $P = Q_p R_p$ and $F = Q_f R_f$. In
#
# $$ Q_f^T Q_p = U S V^T $$
#
# the weights $S$ are correlations, from 1 for a feature of the future that
# the past predicts perfectly down to 0. The leading columns of $R_f^T U$ are
# those features, in the sensors' own terms. The weights are correlations only
# if both $Q$ are truly orthonormal, so we use Householder.


# %%
def ssi(record: np.ndarray, horizon: int = 20) -> tuple[np.ndarray, ...]:
    """Candidate columns for O, the most predictable first, and how much."""
    both = windows(record - record.mean(axis=0), 2 * horizon)
    past, future = np.hsplit(both, 2)
    q_past, _ = tiny.hqr(past, mode="reduced")
    q_future, r_future = tiny.hqr(future, mode="reduced")
    u, correlations, _ = np.linalg.svd(q_future.T @ q_past)
    return r_future.T @ u, correlations


basis, correlations = ssi(trembling)
assert 1 > correlations[0] > correlations[9] > 2 * correlations[10]

found = modes(basis[:, :10], FLOORS, RATE)
assert np.allclose(found.hz, true_hz, rtol=5e-3)
assert np.allclose(found.damping, DAMPING, rtol=0.3)
assert (abs(np.vecdot(found.shapes.T, true_shapes.T)) > 0.995).all()

# %% tags=["hide-input"]
_, axes = plt.subplots(
    1, FLOORS, figsize=(7, 2.9), sharey=True, layout="constrained"
)
for ax, hz, shape, truth in zip(axes, found.hz, found.shapes.T, true_shapes.T):
    aligned = (shape * np.vdot(shape, truth)).real
    ax.plot([0, *truth], range(FLOORS + 1), color="0.6", label="true")
    ax.plot(aligned, range(1, FLOORS + 1), "o", label="identified")
    ax.set(title=f"{hz:.2f} Hz", xlim=(-0.8, 0.8), xticks=[])
axes[0].set(ylabel="floor")
ax.figure.legend(
    *ax.get_legend_handles_labels(), loc="outside lower center", ncols=2
)
plt.show()

# %% [markdown]
# With 20% noise on the sensors and no knowledge of the force, the frequencies
# are right to half a percent. Damping is always harder, and is right to 30%.
#
# ## The stabilisation diagram
#
# We kept ten columns because we knew that there were five modes. A real
# structure does not say. Too few columns miss modes, and too many invent them.
#
# The remedy is to try every order. An invented mode wanders as the order
# grows, while a real one stays put. Call a mode *stable* if the order before
# had one with nearly the same frequency, damping and shape. It must also be
# more predictable than pure noise, whose correlations reach about
# $2\sqrt{p/N}$ by chance, for $N$ windows with $p$ entries in each half. We
# accept a frequency that is stable in at least half of the orders.


# %%
def is_stable(now: Modes, before: Modes) -> np.ndarray:
    """For each mode of `now`, whether `before` has its match."""
    matches = (
        np.isclose(now.hz[:, None], before.hz, rtol=0.01)
        & np.isclose(now.damping[:, None], before.damping, 0.2, 0.002)
        & (abs(now.shapes.conj().T @ before.shapes) > 0.99)
    )
    return matches.any(axis=1) & (now.damping > 0) & (now.damping < 0.1)


def stabilisation(
    record: np.ndarray, rate: float, horizon: int = 20, top: int = 50
) -> np.ndarray:
    """A table of the modes of every even order up to `top`."""
    record = record.reshape(len(record), -1)
    record = record[:, np.ptp(record, axis=0) != 0]  # drop dead sensors
    sensors = record.shape[1]
    horizon = max(horizon, 2 * top // sensors)  # O must be tall
    basis, correlations = ssi(record / record.std(axis=0), horizon)
    chance = 2 * np.sqrt(len(basis) / len(record))
    rows, before = [], modes(basis[:, :2], sensors, rate)
    for order in range(4, top + 1, 2):
        now = modes(basis[:, :order], sensors, rate)
        strength = np.linalg.norm(now.states.T * correlations[:order], axis=1)
        stable = is_stable(now, before) & (strength > 1.5 * chance)
        rows += [(order, *row) for row in zip(now.hz, stable)]
        before = now
    return np.array(rows, [("order", int), ("hz", float), ("stable", bool)])


def accepted(table: np.ndarray) -> np.ndarray:
    """The median of each long column of stable modes."""
    hz = np.sort(table["hz"][table["stable"]])
    columns = np.split(hz, np.flatnonzero(hz[1:] > 1.01 * hz[:-1]) + 1)
    enough = len(set(table["order"])) / 2
    return np.array([np.median(c) for c in columns if len(c) >= enough])


table = stabilisation(trembling, RATE)
assert np.allclose(accepted(table), true_hz, rtol=5e-3)
assert accepted(stabilisation(wind, RATE)).size == 0  # noise has no modes


# %% tags=["hide-input"]
def draw(table: np.ndarray) -> None:
    _, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    stable, other = table[table["stable"]], table[~table["stable"]]
    ax.plot(other["hz"], other["order"], ".", color="0.7", label="wandering")
    ax.plot(stable["hz"], stable["order"], "o", markersize=4, label="stable")
    for hz in accepted(table):
        ax.axvline(hz, color="C1", linewidth=1, zorder=0)
    top = ax.secondary_xaxis("top")
    top.set_ticks(accepted(table), [f"{hz:.2f}" for hz in accepted(table)])
    top.tick_params(labelrotation=90, labelsize=8)
    ax.set(xlabel="frequency (Hz)", ylabel="order")
    ax.figure.legend(loc="outside lower center", ncols=2)
    plt.show()


draw(table)

# %% [markdown]
# One sensor is enough, if it stands where every mode moves it.

# %%
roof = trembling[:, -1]
assert np.allclose(accepted(stabilisation(roof, RATE)), true_hz, rtol=5e-3)

# %% [markdown]
# ## Your own record
#
# Try a phone's accelerometer, left on a footbridge for five minutes.
# Save the record as a `.npy` file, or as comma-separated numbers under one
# header line, with a row per sample and a column per sensor (and no column of
# times). Then fill in the first two lines below.
#
# The horizon should span about one period of the slowest mode. If the record
# was sampled far faster than the highest mode of interest, thin it first with
# `scipy.signal.decimate`.

# %%
path = None  # for example "footbridge.csv"
rate = RATE  # its samples per second

if path is None:
    record = roof  # a stand-in
elif path.endswith(".npy"):
    record = np.load(path)
else:
    record = np.loadtxt(path, delimiter=",", skiprows=1)

table = stabilisation(record, rate, horizon=20)
draw(table)
accepted(table).round(3)

# %% [markdown]
# ## Exercises
#
# **1.** Damage takes a fifth of the ground storey's stiffness. Can five
# minutes of wind reveal it?

# %% tags=["hide-cell"]
# Yes. The lowest frequency falls by 4%, far more than the method's error.
damaged = stiffness(900 * np.array([0.8, 1, 1, 1, 1]))
after = accepted(stabilisation(simulate(damaged, wind, noise=0.2), RATE))
assert 0.03 < 1 - after[0] / true_hz[0] < 0.05

# %% [markdown]
# **2.** Keep only every second sample of the ringing, and run ERA at 16
# samples a second. Which frequencies come out wrong, and what do they become?

# %% tags=["hide-cell"]
# The two above 8 Hz, half the new rate. They fold back to 16 - f, and nothing
# in the record can show it: always filter before thinning.
basis, _ = era(ringing[::2])
folded = np.sort(np.minimum(true_hz, 16 - true_hz))
assert (true_hz > 8).sum() == 2
assert np.allclose(modes(basis[:, :10], FLOORS, 16).hz, folded, rtol=1e-3)
