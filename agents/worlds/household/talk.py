"""Advice about where things are: wording it as people do, and finding its fact again."""

import re
from collections.abc import Iterable, Sequence
from random import Random

from agents.worlds.household.catalogue import CATALOGUE, GROUP_OF
from agents.worlds.household.scene import number_of, type_of

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NOT_A_DENIAL = re.compile(r"\b(?:why not|why don['’]?t|(?:don['’]?t|do not) forget|not sure)\b")
_CLAUSE_END = re.compile(r"[,;.!?\n]| - |\bbut\b|(?=\b(?:rather than|instead of|except)\b)|(?<! is )(?=\bnot\b)")
_DENIAL = re.compile(
    r"\b(?:not|never|nothing|empty|forget|skip|avoid|except|dont|isnt|wont|rather than|instead of|used to)\b"
    r"|n['’]t\b|\bno \w+ [io]n\b"
)

_TELLING = (
    "The {thing} is {at} {place}.",
    "It is {at} {place}.",
    "{place}",
    "Try {place}.",
    "look {at} {place}",
    "check {place}!",
    "We keep the {thing} {at} {place}.",
    "I think I left it {at} {place} last night.",
    "Oh, we always leave those {at} {place}, have a look there.",
    "Hmm, probably {at} {place}?",
    "go to {place}, you should see one",
    "In this house every {thing} lives {at} {place}.",
    "My flatmate moved it to {place} again, sorry.",
    "{place} is your best bet",
    "Have you tried {place}? That's where it usually ends up.",
    "Last time I saw a {thing} it was {at} {place}.",
    "over by {place} I guess",
    "my gran always stashes them {at} {place}",
    "there should be one {at} {place} somewhere near the back",
    "you will want to head for {place} and rummage around",
    "pretty sure somebody dumped it {at} {place} after lunch",
    "{place} is where that stuff goes",
    "start with {place} and see",
    "{thing}? {place}, as always",
    "Not {other}. It's {at} {place}.",
    "It's {at} {place}, not {other}.",
    "Don't bother with {other}, try {place}.",
    "It used to be {at} {other}, but now it is {at} {place}.",
)
_VAGUE = (
    "Some {kind} or other.",
    "Try a {kind}, I forget which.",
    "The {thing} should be at a {kind} somewhere.",
    "maybe a {kind}?",
)
_OPENINGS = (
    "",
    "",
    "",
    "um, ",
    "Well, ",
    "Good question! ",
    "Not sure, but ",
    "ah, easy. ",
    "Sorry, I was busy. ",
    "ok so ",
)
_CLOSINGS = ("", "", "", "", " :)", " Good luck!", " lol", " Hope that helps.", " (if I remember right)")


def question_about(thing: str) -> str:
    return f"where is the {thing}?"


def lesson_about(thing: str, receptacle: str) -> str:
    return f"Look for the {thing} at {receptacle}."


def read_lesson(lesson: str) -> tuple[str, str] | None:
    """Return the thing and the receptacle of a lesson that `lesson_about` has worded, or None for any other text."""
    found = re.fullmatch(lesson_about(r"(\w+)", r"(\w+ \d+)"), lesson)
    return (found[1], found[2]) if found else None


def tell(thing: str, receptacle: str | None, receptacles: Sequence[str], rng: Random) -> str:
    """Say where a thing is, in one of many ways."""
    if receptacle is None:
        return f"There is no {thing} left to find."
    others = [name for name in receptacles if type_of(name) != type_of(receptacle)] or ["floor 1"]
    text = (rng.choice(_OPENINGS) + rng.choice(_TELLING) + rng.choice(_CLOSINGS)).format(
        thing=thing,
        at="in" if type_of(receptacle) in CATALOGUE.openable else rng.choice(("on", "on", "in")),
        place=_call(receptacle, receptacles, rng),
        other=f"the {type_of(rng.choice(others))}",
    )
    return text.lower() if rng.random() < 0.2 else text


def tell_vaguely(thing: str, receptacle: str, rng: Random) -> str:
    """Say in what type of receptacle a thing is, but not in which one."""
    return rng.choice(_VAGUE).format(thing=thing, kind=type_of(receptacle))


def _call(receptacle: str, receptacles: Sequence[str], rng: Random) -> str:
    """A way to name a receptacle that fits no other."""
    kind, number = type_of(receptacle), number_of(receptacle)
    ways = []
    for word in (kind, kind, *CATALOGUE.aliases.get(kind, ())):
        ways += [f"{word} {number}", f"the {word}", f"the {word}"]
        if number <= len(_ORDINALS) and f"{kind} 2" in receptacles:
            ways += [f"the {_ORDINALS[number - 1]} {word}", f"{word} number {_NUMBERS[number - 1]}"]
    return rng.choice([way for way in ways if places_in(way, receptacles) == [receptacle]] or [receptacle])


def places_in(text: str, receptacles: Sequence[str]) -> list[str]:
    """The receptacles that a text points to, leaving out those in a clause that denies them.

    A type without a number, or a word such as "table", points to every receptacle that it fits.
    """
    words: dict[str, list[str]] = {}
    for name in sorted(receptacles, key=number_of):
        for word in (type_of(name), *CATALOGUE.aliases.get(type_of(name), ())):
            words.setdefault(word, []).append(name)
    mention = re.compile(
        rf"\b(?:({'|'.join(_ORDINALS)}|\d{{1,2}}(?:st|nd|rd|th)) )?"
        rf"({'|'.join(sorted(words, key=len, reverse=True))})s?"
        rf"(?: ?(?:number |#)?(\d{{1,4}}|{'|'.join(_NUMBERS)}))?\b"
    )
    found = []
    for clause in _CLAUSE_END.split(_NOT_A_DENIAL.sub("", text.lower())):
        if words and not _DENIAL.search(clause):
            for ordinal, word, number in mention.findall(clause):
                wanted = _value(number or ordinal)
                found += [name for name in words[word] if wanted in (None, number_of(name))]
    return list(dict.fromkeys(found))


def _value(number: str) -> int | None:
    for words in (_ORDINALS, _NUMBERS):
        if number in words:
            return words.index(number) + 1
    return int(number.rstrip("stndrh")) if number else None


def things_in(text: str, types: Iterable[str]) -> list[str]:
    """The types of thing that a text names, in order. "salt shakers" counts as saltshaker."""
    known = set(types)
    words = re.findall(r"[a-z]+", text.lower())
    found = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        spellings = (whole.removesuffix(end) for whole in (word + following, word) for end in ("", "s", "es"))
        found += [spelling for spelling in spellings if spelling in known][:1]
    return list(dict.fromkeys(found))


def key_after_edit(key: str, lesson: str) -> str | None:
    """The key of a lesson on where a thing is, once a person has reworded it. None if it is another kind of key."""
    if not (found := re.fullmatch(re.escape(question_about("THING")).replace("THING", r"(\w+)"), key)):
        return None
    things = things_in(lesson, {*GROUP_OF, found[1]})
    return question_about(things[0]) if things and found[1] not in things else key
