import os
from pathlib import Path

import jax
import matplotlib
import pytest
from hypothesis import HealthCheck, settings

# The tests' time is nearly all compilation. These flags more than halve it, and the code runs about as fast.
XLA_FLAGS = ["--xla_backend_optimization_level=1", "--xla_cpu_parallel_codegen_split_count=2"]
if jax.__version_info__ < (0, 11):
    XLA_FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(XLA_FLAGS))

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 3)
matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One for the whole run, shared by its workers. The command line would otherwise fill the user's own."""
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(scope="session")
def shared():
    """Reference data that lies beside the repository, if it does."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data is absent")
    return folder


@pytest.fixture
def quick_compilation():
    """For large programs that run once on tiny input."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module", autouse=True)
def release_compiled_code():
    """Thousands of live executables exhaust a process's memory maps."""
    yield
    jax.clear_caches()


@pytest.fixture
def compilations():
    """The name of each program that is compiled, or read from the cache, during the test."""
    names = []

    def note(event, _, **details):
        if event.endswith("/backend_compile_duration"):
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)
