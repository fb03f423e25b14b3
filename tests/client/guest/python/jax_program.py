"""Runs the steps that its arguments name, as STEP or STEP:ARGUMENT, and prints what each gives."""

import ctypes
import functools
import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

X = np.arange(4, dtype=np.float32)


def scale(factor="2", size="4"):
    def scaled(x):
        return jnp.sin(x) * float(factor)

    return jax.jit(scaled)(np.arange(int(size), dtype=np.float32))


def constant(last, size="1000"):
    """Only the last of many numbers differs, which MLIR's text can leave out."""
    table = np.arange(int(size), dtype=np.float32)
    table[-1] = float(last)
    return jax.jit(lambda at: jnp.asarray(table)[at])(np.int32(len(table) - 1))


def option(name, value):
    options = {name: {"true": True, "false": False}.get(value, value)}
    return jax.jit(jnp.cos).lower(X).compile(options)(X)


def inspected():
    compiled = jax.jit(lambda x: jnp.tanh(x) @ x).lower(X).compile()
    memory = compiled.memory_analysis().temp_size_in_bytes
    return (
        compiled.as_text(),
        sorted(compiled.cost_analysis().items()),
        memory,
        compiled.input_shardings,
    )


def reserialized():
    from jax.experimental.serialize_executable import deserialize_and_load, serialize

    return deserialize_and_load(*serialize(jax.jit(jnp.sin).lower(X).compile()))(X)


def callback(offset):
    return jax.jit(lambda x: jax.pure_callback(lambda y: np.asarray(y) + float(offset), X, x))(X)


def factorized():
    return jax.jit(jnp.linalg.cholesky)(np.diag(X + 1))


def foreign(library):
    handler = jax.ffi.pycapsule(ctypes.CDLL(library).Fill)
    jax.ffi.register_ffi_target("fill", handler, platform="cpu")
    result = jax.ShapeDtypeStruct((), np.float32)
    return jax.jit(jax.ffi.ffi_call("fill", result))()


def spread(x=X):
    sharding = NamedSharding(Mesh(np.array(jax.devices()), "x"), PartitionSpec("x"))
    return jax.make_array_from_callback(x.shape, sharding, lambda part: x[part])


def sharding_seen():
    def look(x):
        jax.debug.inspect_array_sharding(x, callback=lambda _: print("seen while compiling"))
        return x + 1

    return jax.jit(look)(spread())


def own_pass():
    from jax.extend.xla import register_hlo_module_transformation

    register_hlo_module_transformation(lambda _: print("passed"), name="own", platforms="cpu")


def configure(name, value):
    jax.config.update(name, False if value == "false" else value)


def forget(variable):
    jax.devices()
    del os.environ[variable]


def refuse_loads():
    def refuse(*_):
        raise RuntimeError("not an executable")

    type(jax.devices()[0].client).deserialize_executable = refuse


def wrong():
    try:
        jax.jit(jax.ffi.ffi_call("missing", X))(X).block_until_ready()
    except RuntimeError as error:
        return type(error).__name__, "missing" in str(error)


def join():
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    address, rank = os.environ["COORDINATOR"], int(os.environ["RANK"])
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)


def total():
    return jax.jit(jnp.sum)(spread()).addressable_data(0)


def impatient():
    if ballot := sys.modules.get("_cubind_ballot"):
        ballot._patience_seconds = 0.5


if __name__ == "__main__":
    for step in sys.argv[1:]:
        name, *arguments = step.split(":")
        if (result := functools.partial(globals()[name], *arguments)()) is not None:
            print(f"{name}: {result}")
