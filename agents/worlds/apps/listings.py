"""The generated apps, for the registry."""

from agents.credit.efca import Patterns
from agents.models.spec import APPS_STARTER
from agents.worlds.apps.world import WORLD, AppsTasks
from agents.worlds.listing import Listing

LISTINGS = {
    WORLD: Listing(
        "Generated apps", AppsTasks, Patterns(), starter=lambda: APPS_STARTER, prefers_code=True, generated=True
    )
}
