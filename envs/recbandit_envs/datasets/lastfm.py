"""Last.fm as published for HetRec 2011: plays of artists, and the tags that users gave them."""

from recbandit_envs.building.dataset import Dataset, Reading
from recbandit_envs.building.recipe import Inputs, RatingsRecipe, Source, folder_of
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets.items import fields
from recbandit_envs.datasets.tags import TagOptions
from recbandit_envs.files import tables
from recbandit_envs.files.header import Wanted


class LastFm(RatingsRecipe, TagOptions):
    signature = ("user_artists.dat",)

    def inputs(self, source: Source) -> Inputs:
        folder = folder_of(source)
        names = ("user_artists", "artists", "tags", "user_taggedartists")
        return {name: folder.need(f"{name}.dat")[:1] for name in names}

    def read(self, inputs: Inputs) -> Dataset:
        if self.task == "genres":
            raise InputError("Last.fm's plays have no dates, so they have no periods")
        _, *vocabulary = fields(inputs["tags"][0], "latin-1", "\t", 2)
        _, *tagged = fields(inputs["user_taggedartists"][0], "utf-8", "\t", 4)
        _, *artists = fields(inputs["artists"][0], "utf-8", "\t", 3)
        names = {tag: name for tag, name in vocabulary}  # noqa: C416
        tags, notes = self.choose_tags((row[1], names.get(row[2], ""), 1) for row in tagged)
        plays = Wanted({"user": ["userID"], "item": ["artistID"], "rating": ["weight"]})
        return Dataset(
            items=[(artist, name, tags.get(artist, [])) for artist, name, _ in artists],
            parts=tables.split(inputs["user_artists"][0], plays),
            reading=Reading(counts=True),
            notes=notes,
        )
