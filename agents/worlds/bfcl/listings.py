"""BFCL, for the registry."""

from agents.credit.efca import Patterns
from agents.models.spec import NO_ADAPTER
from agents.worlds.bfcl.files import PACKAGE, WANTED
from agents.worlds.bfcl.world import WORLD, BfclTasks
from agents.worlds.listing import Benchmark, Listing

_BENCHMARK = Benchmark("BFCL", "Patil et al., Apache 2.0", WANTED, depth=2, package=PACKAGE)
LISTINGS = {
    WORLD: Listing("BFCL", BfclTasks, Patterns(), starter=lambda: NO_ADAPTER, benchmark=_BENCHMARK, slow_to_load=True)
}
