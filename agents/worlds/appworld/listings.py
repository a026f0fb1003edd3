"""AppWorld, for the registry."""

from agents.models.spec import NO_ADAPTER
from agents.worlds.appworld.world import WORLD, AppWorldTasks
from agents.worlds.listing import Listing
from agents.worlds.tools.world import PATTERNS

LISTINGS = {
    WORLD: Listing(
        "AppWorld", AppWorldTasks, PATTERNS, starter=lambda: NO_ADAPTER, prefers_code=True, leaves_sandbox=True
    )
}
