"""Which layout a path has, and which of its files hold the essays."""

from collections import defaultdict
from dataclasses import dataclass

from nli_spark.corpus.essays.published import PublishedLayouts
from nli_spark.corpus.essays.published.layout import Layout
from nli_spark.corpus.essays.record import is_loose
from nli_spark.corpus.essays.sheet import sheet_location
from nli_spark.corpus.listing import is_documentation, report_passed_over, visible_entries
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Entry, Location


@dataclass(frozen=True)
class Discovery:
    layout: str
    root: Location
    files: list[Entry]  # those of an unknown kind too, so that each is reported as a problem
    indexes: list[Location]  # where labels come from, if they are not in the files themselves
    passed_over: list[Entry]
    unlabelled: int  # essays among those that are of a test set without labels

    @property
    def folder(self) -> Location:
        """What the essays' sources are relative to."""
        return self.root.parent if [file.location for file in self.files[:1]] == [self.root] else self.root

    def report(self) -> None:
        kinds = "indexes, documentation, second copies or an unlabelled test set"
        report_passed_over(self.passed_over, self.root, f"they are {kinds}")


def essay_files(location: Location, settings: EssaySettings) -> list[Entry]:
    """The files that `read_essays` reads, by name."""
    found = discover(location, settings, labelled=False)
    found.report()
    return found.files


def layout_name(location: Location, settings: EssaySettings) -> str:
    """One of table, folder, toefl11, nli2013, nli2017, fce, pelic and icnale, or mixed for several."""
    return discover(location, settings, labelled=True).layout


def discover(location: Location, settings: EssaySettings, *, labelled: bool) -> Discovery:
    """For training, a published corpus owns its folder, whatever else its archive holds.

    For scoring it owns only the files that it is known to bring, so that it hides no other essay in an inbox.
    """
    root = corpus_root(location)
    sheet = sheet_location(settings)
    listed = [entry for entry in visible_entries(root, "--essays") if entry.location != sheet]
    layouts = PublishedLayouts(settings)
    claimed: dict[Layout | None, list[Entry]] = defaultdict(list)
    for file in listed:
        claimed[layouts.of(file.location)].append(file)

    published = {layout: layout.choose(files) for layout, files in claimed.items() if layout}
    homes = {
        layout: tuple({layout.home(file.location) for file in files}) for layout, files in published.items()
    }

    def is_beside_the_essays(file: Location) -> bool:
        if file in layouts.broken_indexes:
            return False
        return is_documentation(file) or any(
            file.uri.startswith(starts) and (labelled or layout.is_companion(file.relative_to(root)))
            for layout, starts in homes.items()
        )

    essays = [
        file
        for layout, chosen in published.items()
        for file in chosen
        if not (labelled and layout.is_unlabelled(file.location))
    ]
    absent = [file for layout, chosen in published.items() for file in layout.absent(chosen)]
    # Scoring needs no labels, so there such an index is only one more file that cannot be read.
    broken = layouts.broken_indexes
    if labelled and broken:
        index, cause = min(broken.items())
        raise InputError(f"{index} is not as it was published. Restore it: {cause}.")
    plain = [
        file for file in claimed[None] if file.location == root or not is_beside_the_essays(file.location)
    ]
    files = plain + essays
    read = {file.location.uri for file in files}
    if root.uri not in read:
        files += (Entry(file, False, 0, 0.0) for file in absent)

    names = {layout.name for layout in published}
    if any(is_loose(file.location.name) for file in plain):
        names.add("folder")
    elif plain or not names:
        names.add("table")
    return Discovery(
        layout=names.pop() if len(names) == 1 else "mixed",
        root=root,
        files=sorted(files, key=lambda file: file.location.uri),
        indexes=[index for layout in published for index in layout.indexes()],
        passed_over=[file for file in listed if file.location.uri not in read],
        unlabelled=sum(map(len, published.values())) - len(essays),
    )


def corpus_root(location: Location) -> Location:
    """TOEFL11's index stands for the corpus around it."""
    is_index = location.name == "index.csv" and (location.parent / "responses").exists()
    return location.parent if is_index else location
