"""Last.fm as published for HetRec 2011: plays of artists, and the tags that users gave them."""

from recbandit_envs.building.dataset import Dataset, RatingsParser
from recbandit_envs.building.recipe import Inputs, Source, folder_of
from recbandit_envs.building.values import Doublings, ValueRule
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets.items import split_lines
from recbandit_envs.datasets.ratings import RatingsRecipe
from recbandit_envs.datasets.tags import TagOptions
from recbandit_envs.files import tables
from recbandit_envs.files.header import ColumnSelection


class LastFm(RatingsRecipe, TagOptions):
    signature = ("user_artists.dat",)

    def find_inputs(self, source: Source) -> Inputs:
        folder = folder_of(source)
        names = ("artists", "tags", "user_taggedartists")
        others = {name: folder.require(f"{name}.dat")[:1] for name in names}
        return {"ratings": folder.require("user_artists.dat")[:1]} | others

    def read(self, inputs: Inputs) -> Dataset:
        if self.periods:
            raise InputError("Last.fm's plays have no dates, so they have no periods")
        # The first line of each file is a header.
        _, *vocabulary = split_lines(inputs["tags"][0], "latin-1", "\t", 2)
        _, *tagged = split_lines(inputs["user_taggedartists"][0], "utf-8", "\t", 4)
        _, *artists = split_lines(inputs["artists"][0], "utf-8", "\t", 3)
        names = {tag: name for tag, name in vocabulary}  # noqa: C416
        tags, thinned, notes = self.choose_tags(
            (artist, names.get(tag, ""), 1) for _user, artist, tag, _date in tagged
        )
        plays = ColumnSelection({"user": ["userID"], "item": ["artistID"], "rating": ["weight"]})
        return Dataset(
            items=[(artist, name, tags.get(artist, [])) for artist, name, _ in artists],
            parts=tables.split(inputs["ratings"][0], plays),
            reading=RatingsParser(ValueRule(doublings=Doublings())),
            notes=notes,
            thinned=thinned,
        )
