"""The Million Song Dataset: Taste Profile play counts, with tagtraum's genres."""

from recbandit_envs.building.dataset import Dataset, RatingsParser
from recbandit_envs.building.recipe import Inputs, Source, folder_of
from recbandit_envs.building.values import Doublings, ValueRule
from recbandit_envs.core.errors import InputError
from recbandit_envs.datasets.items import split_lines
from recbandit_envs.datasets.ratings import RatingsRecipe
from recbandit_envs.files.delimited import text_parts
from recbandit_envs.files.layout import Layout


class MillionSong(RatingsRecipe):
    signature = ("train_triplets.txt",)

    def find_inputs(self, source: Source) -> Inputs:
        folder = folder_of(source)
        return {
            "ratings": folder.require("train_triplets.txt")[:1],
            "tracks": folder.require("unique_tracks.txt")[:1],
            "genres": folder.require("msd_tagtraum*.cls")[:1],
        }

    def read(self, inputs: Inputs) -> Dataset:
        if self.periods:
            raise InputError("the Million Song plays have no dates, so they have no periods")
        lines = (line.split("\t") for _, line in inputs["genres"][0].lines("utf-8"))
        genres = {track: names for track, *names in lines if not track.startswith("#")}
        # Plays are of songs and genres are of tracks. A song has the genres of all its tracks.
        songs: dict[str, tuple[str, str, list[str]]] = {}
        for track, song, artist, title in split_lines(inputs["tracks"][0], "utf-8", "<SEP>", 4):
            _, _, song_genres = songs.setdefault(song, (song, f"{artist} - {title}", []))
            song_genres.extend(genres.get(track, []))
        layout = Layout("\t", 3, {"user": 0, "item": 1, "rating": 2})
        parts = text_parts(inputs["ratings"][0], layout)
        return Dataset(list(songs.values()), parts, RatingsParser(ValueRule(doublings=Doublings())))
