"""Whether the optional JAX is there to be tested."""

try:
    import jax  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "jax":
        raise  # it is there, but broken
    HAS_JAX = False
else:
    HAS_JAX = True
