"""Starts a private Ray or joins a cluster, and divides its cores and GPUs among the engines."""

import functools
import importlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from ttsaccel.errors import InputError, UnavailableError
from ttsaccel.util import checks
from ttsaccel.util.extras import need

# The variables that keep a private Ray on this machine.
PRIVATE_RAY_ENVIRONMENT = {
    # Despite its name, on every system: use 127.0.0.1, and do not look for the route to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_SERVE_ENABLE_HA_PROXY": "0",  # these three open further ports
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "0",
    "RAY_worker_niceness": "0",  # Ray's 15 lets any other busy program starve the engines
}
CORES_BESIDE_A_GPU = 4


class RayName(NamedTuple):
    """One of Ray's private names."""

    module: str
    attribute: str  # it may have dots, as in "Class.method"


# Every private name of Ray's that we rely on. Ray has no setting for what the first three are patched to do.
# Even with the dashboard and usage reporting off, this starts a process that asks the metadata addresses of three
# clouds where it is. Nothing that we use needs the process.
START_DASHBOARD = RayName("ray._private.node", "Node.start_api_server")
# Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER into this on import, which may have happened before we set it.
CLUSTER_MODE = RayName("ray._private.ray_constants", "ENABLE_RAY_CLUSTER")
# Each Serve replica calls this to open a gRPC port on every interface, even on a private Ray.
BIND_REPLICA_PORT = RayName("ray.serve._private.replica", "add_port_to_grpc_server")
BUILD_ADDRESS = RayName("ray._common.network_utils", "build_address")
COUNT_CPUS = RayName("ray._private.utils", "get_num_cpus")  # it honours a container's limit
CORE_NAMES = (START_DASHBOARD, CLUSTER_MODE, COUNT_CPUS)
SERVE_NAMES = (BIND_REPLICA_PORT, BUILD_ADDRESS)  # apart, as a batch need not wait for Serve to be imported


def look_up(name: RayName) -> Any:
    """Return the value of a private name, or raise `UnavailableError` if this Ray does not have it."""
    try:
        module = importlib.import_module(name.module)
        return functools.reduce(getattr, name.attribute.split("."), module)
    except (ImportError, AttributeError) as error:
        raise UnavailableError(
            f"This version of Ray has no {name.module}.{name.attribute}, which ttsaccel needs to keep Ray off "
            "the network. Install the version that the `ray` extra asks for."
        ) from error


def replace(name: RayName, value: Any) -> Any:
    """Give a private name a new value, and return its old one."""
    original = look_up(name)
    *owner_path, attribute = name.attribute.split(".")
    owner = functools.reduce(getattr, owner_path, importlib.import_module(name.module))
    setattr(owner, attribute, value)
    return original


@contextmanager
def patched(name: RayName, value: Any) -> Iterator[None]:
    original = replace(name, value)
    try:
        yield
    finally:
        replace(name, original)


def keep_replica_to_node_address() -> None:
    """Make this process's Serve replica listen on its node's address only. Call it in the replica's constructor."""
    import ray

    build_address = look_up(BUILD_ADDRESS)
    node_address = build_address(ray.util.get_node_ip_address(), 0)
    bind = look_up(BIND_REPLICA_PORT)
    replace(BIND_REPLICA_PORT, lambda server, _: bind(server, node_address))


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a `with` block. Those that Ray sets in it are undone too."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


class Share(NamedTuple):
    """The resources of one engine."""

    options: dict[str, Any]  # for `Actor.options` or `ray_actor_options`; Ray sets OMP_NUM_THREADS from num_cpus
    device: str  # for `IndexTTS` in the actor, which sees only its own GPU


@contextmanager
def connect(
    engines: int, address: str | None = None, device: str | None = None, serving: bool = False
) -> Iterator[Share]:
    """Connect to Ray for the length of a `with` block. Enter it before importing ray, which reads settings on import.

    Args:
        engines: How many engines must fit.
        address: A cluster's HOST:PORT, or "auto". With None, a private Ray lasts as long as the block. A cluster is
            left running, and so is a Ray that this process had connected to before.
        device: "cpu" or "cuda". By default it is the GPUs, if there are any.
        serving: Whether the engines will be replicas on Ray Serve.

    Yields:
        The resources of each engine.

    Raises:
        InputError: An argument is invalid.
        UnavailableError: Ray is absent or of a version that we cannot patch, the cluster cannot be joined, or the
            engines do not fit.
    """
    checks.number("The number of engines", engines, 1, whole=True)
    if device not in (None, "auto", "cpu", "cuda"):
        raise InputError(f"On Ray, device is cpu or cuda, not {device!r}. Choose GPUs with CUDA_VISIBLE_DEVICES.")
    if address is not None and not re.fullmatch(r"auto|[^\s/]+:\d+", address):
        raise InputError(f"The Ray address must be HOST:PORT or auto, not {address!r}. Run this on one of its nodes.")
    need("ray", "Running on Ray")

    # Under `uv run`, Ray would upload the working folder and install its packages afresh for the workers.
    variables = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    if address is None:
        variables |= PRIVATE_RAY_ENVIRONMENT
    with ExitStack() as stack:
        stack.enter_context(environment(variables))
        import ray

        needed_names = CORE_NAMES + SERVE_NAMES if serving else CORE_NAMES
        for name in needed_names:
            look_up(name)
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            if address:
                join(address)
            else:
                start(engines, device, stack)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        yield share(engines, device, nodes, ray.available_resources())


def start(engines: int, device: str | None, stack: ExitStack) -> None:
    """Start a private Ray. Closing `stack` undoes the patch that must last as long as it runs."""
    import ray
    import torch

    count_cpus = look_up(COUNT_CPUS)
    # torch's count and not the driver's: a card that torch cannot use is no GPU to us.
    machine = {"CPU": count_cpus(), "GPU": torch.cuda.device_count()}
    share(engines, device, [machine], machine)  # refuses before the seconds that starting takes

    stack.enter_context(patched(CLUSTER_MODE, False))
    with patched(START_DASHBOARD, lambda *_, **__: None):
        ray.init(
            "local",  # never RAY_ADDRESS, or another Ray on this machine
            num_cpus=int(machine["CPU"]),
            num_gpus=int(machine["GPU"]),
            resources={"TPU": 0},  # finding one would also ask a metadata address
            object_store_memory=2**29,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )


def join(address: str) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise UnavailableError(f"Cannot join Ray at {address}: {error}") from error


def share(engines: int, device: str | None, nodes: list[dict[str, float]], free: dict[str, float]) -> Share:
    """Divide a cluster among the engines.

    Args:
        engines: How many there are.
        device: As for `connect`.
        nodes: The resources of each machine.
        free: What is unclaimed on all the machines together.

    Returns:
        The resources of each engine: one GPU and a few cores, or an equal part of the cores.

    Raises:
        UnavailableError: The engines do not fit.
    """
    free_cores = int(free.get("CPU", 0))
    free_gpus = int(free.get("GPU", 0))
    cores_per_engine = free_cores // engines
    gpu_nodes = [node for node in nodes if node.get("GPU")]

    if device == "cuda" or (gpu_nodes and device != "cpu"):
        if engines > free_gpus:
            raise UnavailableError(f"Each engine needs a GPU: {engines} asked for, {free_gpus} free. Ask for fewer.")
        cores_per_gpu = min(int(node.get("CPU", 0) // node["GPU"]) for node in gpu_nodes)
        cores = min(cores_per_gpu, cores_per_engine, CORES_BESIDE_A_GPU)
        return Share({"num_gpus": 1, "num_cpus": cores}, "cuda")

    for cores in range(cores_per_engine, 0, -1):
        engines_that_fit = sum(node.get("CPU", 0) // cores for node in nodes)  # an engine cannot straddle machines
        if engines_that_fit >= engines:
            return Share({"num_gpus": 0, "num_cpus": cores}, "cpu")
    raise UnavailableError(f"Each engine needs a CPU core: {engines} asked for, {free_cores} free. Ask for fewer.")
