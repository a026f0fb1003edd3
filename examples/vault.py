"""A whole world: find the key, then open the vault. Its EFCA patterns are in vault.toml.

python launch.py --world examples/vault.py:Vault
"""

from random import Random

from agents.worlds import BaseWorld, Outcome

PLACES = ("bed", "desk", "shelf", "drawer", "safe")


class Vault(BaseWorld):
    briefing = "Commands: search PLACE, take key, open vault."
    goal = "Find the key and open the vault."

    def reset(self, seed: int) -> str:
        rng = Random(seed)
        self.places = sorted(rng.sample(PLACES, 3))
        self.hiding_place = rng.choice(self.places)
        self.key = "hidden"
        return f"Room: {', '.join(self.places)}. Something shines in the {self.hiding_place}.\n{self.goal}"

    def admissible(self) -> tuple[str, ...]:
        return (*(f"search {place}" for place in self.places), "take key", "open vault")

    def step(self, action: str) -> Outcome:
        if action == f"search {self.hiding_place}" and self.key == "hidden":
            self.key = "found"
            return Outcome("You find a key.")
        if action == "take key" and self.key == "found":
            self.key = "held"
            return Outcome("You pick up the key.")
        if action == "open vault" and self.key == "held":
            return Outcome("You open the vault.", reward=1.0, ending="won")
        if action == "open vault":
            return Outcome("An alarm rings.", ending="lost")
        return Outcome("Nothing happens.")

    def hint(self) -> str:
        return {"hidden": f"search {self.hiding_place}", "found": "take key", "held": "open vault"}[self.key]

    def state_key(self) -> str:
        return self.key
