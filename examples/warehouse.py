"""A class of tools in TRL's convention. Name it with `--world examples/warehouse.py:Warehouse`."""

import random


class Warehouse:
    def reset(self, **row: object) -> str:
        self.stock = {item: random.randint(0, 5) for item in ("bolts", "nuts", "nails")}
        item = random.choice(list(self.stock))
        self.wanted = self.stock | {item: random.randint(6, 9)}
        return f"Order enough {item} to have exactly {self.wanted[item]}."

    def count(self, item: str) -> int:
        """Count an item's stock.

        Args:
            item: bolts, nuts or nails.
        """
        return self.stock[item]

    def order(self, item: str, amount: int) -> str:
        """Order more of an item.

        Args:
            item: bolts, nuts or nails.
            amount: How many to add.
        """
        self.stock[item] += amount
        return f"Ordered {amount} {item}."

    def get_reward(self) -> float:
        return float(self.stock == self.wanted)

    def _hint(self) -> str:
        """Optional: a good next block. It gives the world an expert, an adviser and a warm start."""
        short = [item for item in self.stock if self.stock[item] < self.wanted[item]]
        return f'order("{short[0]}", {self.wanted[short[0]]} - count("{short[0]}"))' if short else "done()"
