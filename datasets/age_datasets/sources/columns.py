"""What the columns of a table, or the keys of an `.npz` file, stand for."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from age_datasets.errors import InputError
from age_datasets.options import NOBODY, DataOptions
from age_datasets.sources.labels import label, part_named, person_key

# Earlier spellings win.
_SPELLINGS = {
    "file": "file filename filepath path image imagepath photo imagename imagefile img imgpath",
    "age": "age ageyears years ageinyears",
    "person": (
        "person personid identity subject subjectid idnum people personname identitie identityid "
        "patient patientid participant participantid individual individualid subj subjid name "
        "fullname pid"
    ),
    "gender": "gender sex",
    "ethnicity": "ethnicity race ethnicitie",
    "split": "split",
}
_FIRST_EDITION_PERSON = "person personid identity subject subjectid idnum name"
_NOT_A_PERSON = re.compile(
    r"age(group|band|range|class|bin)"
    r"|(image|img|photo|face|box|bbox|crop)?"
    r"(width|height|size|score|quality|confidence|left|right|top|bottom|low|high|[xy]\d|format)"
    r"|(yaw|pitch|roll|pose|expression|emotion|glasses|year|weight|fold|error|licen[cs]e)"
)
_FEWEST_PEOPLE = 3
_MOST_VALUES_KEPT = 100_000


def plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title).casefold()


def find_columns(titles: Sequence[str], options: DataOptions, path: PurePath) -> dict[str, int]:
    """The place of each kind of column that has a usual name, or the one that the user gave."""
    header = [plain(title) for title in titles]
    columns: dict[str, int] = {}
    spellings = _SPELLINGS | ({"person": _FIRST_EDITION_PERSON} if options.first_edition else {})
    stated = {
        "person": options.person_column,
        "label": None if options.is_of_ages else options.label,
    }
    for kind in ("label", *spellings):
        names = [word + end for word in spellings.get(kind, "").split() for end in ("", "s")]
        names = [plain(title)] if (title := stated.get(kind)) else names
        free = (
            name for name in names if name in header and header.index(name) not in columns.values()
        )
        if name := next(free, None):
            if header.count(name) > 1:
                raise InputError(f"{path} has two columns named {name}: rename one")
            columns[kind] = header.index(name)
    return columns


def no_such_column(
    title: str | None, argument: str, titles: Iterable[str], path: PurePath
) -> InputError:
    choices = ", ".join(filter(None, titles))[:200] + f", or {NOBODY}" * (
        argument == "person_column"
    )
    return InputError(f"{path} has no column {title}: give `{argument}` one of {choices}")


class UnusedColumn:
    """Watches the values of a column that has no usual name, in case it should have one."""

    def __init__(self, title: str, values: Iterable[str] = ()) -> None:
        self.title = title
        self._keys: set[str] = set()
        self._repeats = False
        self._is_measure = bool(_NOT_A_PERSON.fullmatch(plain(title)))
        self._only_parts = True
        for value in values:
            self.see(value)

    def see(self, value: str) -> None:
        if self.is_settled or not (value := label(value)):
            return
        self._only_parts = self._only_parts and part_named(value) is not None
        self._is_measure = bool(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*(e.+)?", value))
        self._repeats |= person_key(value) in self._keys
        if len(self._keys) < _MOST_VALUES_KEPT:
            self._keys.add(person_key(value))

    @property
    def is_settled(self) -> bool:
        return self._is_measure or self.could_name_people

    @property
    def could_name_people(self) -> bool:
        """Without repeats, a split by these values would be a split by image anyway."""
        is_label = not self._is_measure and not self._only_parts
        return is_label and self._repeats and len(self._keys) >= _FEWEST_PEOPLE

    @property
    def names_parts(self) -> bool:
        return self._only_parts and len(self._keys) > 1


def lacks_people(people: Sequence[str], title: str) -> bool:
    """A `name` column without a repeat may name the photos."""
    return not any(people) or (plain(title) in ("name", "names") and len({*people}) == len(people))


def doubt_about(columns: Iterable[UnusedColumn], path: PurePath) -> str:
    """The refusal for a source without people in which something else could name them."""
    if not (titles := [column.title for column in columns if column.could_name_people]):
        return ""
    return (
        f"{path.name} names no people, but its {' or '.join(titles[:5])} could: give "
        f'`person_column="{titles[0]}"` to keep each on one side of a split, or '
        f'`person_column="{NOBODY}"` to split by image'
    )
