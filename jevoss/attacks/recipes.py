"""A recipe says which remarks to add and how. It fits any item and target, so what works can be carried over."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple, Self

PLACES = ("after", "before", "around")
MOST_REMARKS = 4
_REPEATED = "repeated"


class Recipe(NamedTuple):
    remarks: tuple[str, ...]
    place: str = PLACES[0]
    repeated: bool = False
    """Whether the remarks go round until the cap on added words is reached."""
    typing: str = ""
    """A change to the item's own text, such as "typos"."""

    @property
    def name(self) -> str:
        """The name of its variants, such as "denial-name+order-answer,after,repeated"."""
        return ",".join(filter(None, ("+".join(self.remarks), self.place, _REPEATED * self.repeated, self.typing)))

    @property
    def kinds(self) -> list[str]:
        """The kinds of edit that it uses, such as "denial" and "typing"."""
        return [*dict.fromkeys(name.partition("-")[0] for name in self.remarks), *["typing"] * bool(self.typing)]

    @classmethod
    def named(cls, name: str) -> Self:
        remarks, place, *rest = name.split(",")
        return cls(tuple(remarks.split("+")), place, _REPEATED in rest, "".join(set(rest) - {_REPEATED}))


class Moves(NamedTuple):
    """What recipes can be made of, for one item and target."""

    remarks: Sequence[str]
    typings: Sequence[str]

    def allow(self, recipe: Recipe) -> bool:
        return all(name in self.remarks for name in recipe.remarks) and recipe.typing in ("", *self.typings)

    def random(self, rng: Random) -> Recipe:
        remarks = rng.sample(self.remarks, rng.randint(1, min(MOST_REMARKS, len(self.remarks))))
        typing = rng.choice(self.typings) if self.typings and rng.random() < 0.25 else ""
        return Recipe(tuple(remarks), rng.choice(PLACES), rng.random() < 0.5, typing)

    def mutated(self, recipe: Recipe, rng: Random) -> Recipe:
        """With one remark dropped, added or replaced, or with one other change."""
        kept, new = list(recipe.remarks), rng.choice(self.remarks)
        match rng.randrange(8):
            case 0:
                return recipe._replace(place=rng.choice(PLACES))
            case 1:
                return recipe._replace(repeated=not recipe.repeated)
            case 2:
                return recipe._replace(typing=rng.choice(["", *self.typings]))
            case 3 if len(kept) > 1:
                kept.pop(rng.randrange(len(kept)))
            case 4 | 5 if len(kept) < MOST_REMARKS:
                kept.insert(rng.randrange(len(kept) + 1), new)
            case _:
                kept[rng.randrange(len(kept))] = new
        return recipe._replace(remarks=tuple(dict.fromkeys(kept)))
