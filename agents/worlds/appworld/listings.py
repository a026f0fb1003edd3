"""AppWorld, for the registry."""

from agents.credit.efca import Patterns
from agents.models.spec import NO_ADAPTER
from agents.worlds.appworld.world import WORLD, AppWorldTasks
from agents.worlds.listing import Listing

LISTINGS = {
    WORLD: Listing(
        "AppWorld", AppWorldTasks, Patterns(), starter=lambda: NO_ADAPTER, prefers_code=True, leaves_sandbox=True
    )
}
