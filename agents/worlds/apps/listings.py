"""The generated apps, for the registry."""

from agents.models.spec import APPS_STARTER
from agents.worlds.apps.world import WORLD, AppsTasks
from agents.worlds.listing import Listing
from agents.worlds.tools.world import PATTERNS

LISTINGS = {
    WORLD: Listing(
        "Generated apps", AppsTasks, PATTERNS, starter=lambda: APPS_STARTER, prefers_code=True, generated=True
    )
}
