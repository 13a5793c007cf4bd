from pathlib import Path

import jax
import matplotlib
import pytest
from hypothesis import HealthCheck, settings

jax.config.update("jax_enable_x64", True)
matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """The command line would otherwise fill the user's own cache."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))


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
