import functools
import gzip
import hashlib
import http.server
import json
import os
import shutil
import threading
from pathlib import Path

import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.core import records
from recbandit_envs.core.home import home, output_location
from recbandit_envs.datasets import downloads
from support import write


@pytest.mark.parametrize("options", [{}, {"reward": "fitted"}, {"task": "genres"}])
def test_a_saved_environment_opens_whole(ratings, options):
    env = recbandit.build(ratings, **options)
    env.save("kept")
    loaded = recbandit.load("kept")
    assert loaded.describe() == json.loads(json.dumps(env.describe()))
    assert (loaded.arm_titles, loaded.user_ids) == (env.arm_titles, env.user_ids)


def test_a_save_that_is_cut_short_leaves_the_earlier_one(films, genres, monkeypatch):
    films.save("kept")

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(records, "write_record", full)
        genres.save("kept")
    assert recbandit.load("kept").digest == films.digest
    genres.save("kept")
    assert len(list(Path("kept").iterdir())) == 2


def test_a_folder_of_other_files_is_left_alone(films):
    write({"mine/notes.txt": "keep"})
    with pytest.raises(InputError, match="holds other files"):
        films.save("mine")
    assert [file.name for file in Path("mine").iterdir()] == ["notes.txt"]


def test_a_later_format_is_refused_clearly(films):
    films.save("kept")
    manifest = Path("kept/environment.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="upgrade recbandit"):
        recbandit.load("kept")


def test_the_cache_follows_content(ratings, caplog):
    caplog.set_level("INFO", "recbandit")
    file = Path(shutil.copytree(ratings, "copy"), "ratings.csv")
    first = recbandit.build("copy", arms=7)
    assert recbandit.build(ratings, arms=7).digest == first.digest
    assert len(caplog.records) == 1
    before = file.stat()
    file.write_text(file.read_text().replace(",4.5,", ",1.5,"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert recbandit.build("copy", arms=7).digest != first.digest


def test_nothing_lasting_goes_into_a_jobs_working_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(write({"f": ""}, "runtime_resources/working_dir_files/_ray_pkg_1"))
    monkeypatch.setenv("RECBANDIT_HOME", str(tmp_path / "shared"))
    assert str(output_location("out")) == str(tmp_path / "shared/out")
    monkeypatch.delenv("RECBANDIT_HOME")
    assert str(home()) == str(Path.home() / ".recbandit")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A download site on loopback: its folder, and the paths that were asked for."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    folder = write({"index": ""}, "site")
    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("RECBANDIT_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("RECBANDIT_HOME", str(tmp_path / "home"))
    yield folder, requests
    server.shutdown()
    server.server_close()


def test_a_named_dataset_is_fetched_once_and_again_if_damaged(site, ratings, monkeypatch, caplog):
    caplog.set_level("INFO", "recbandit")
    folder, requests = site
    archive = Path(shutil.make_archive(folder / "ml-1m", "zip", ratings))
    checksum = hashlib.md5(archive.read_bytes()).hexdigest()
    monkeypatch.setitem(downloads.DATASETS["ml-1m"].files, "ml-1m.zip", f"md5:{checksum}")
    assert recbandit.build("ml-1m").digest == recbandit.build("ml-1m").digest
    assert requests == ["/ml-1m.zip"]
    assert "GroupLens" in caplog.text

    half = archive.read_bytes()[:5000]
    Path("home/datasets/ml-1m/ml-1m.zip").write_bytes(half)
    assert recbandit.build("ml-1m").digest == recbandit.build(ratings).digest
    assert len(requests) == 2


def test_a_download_without_a_checksum_is_still_not_used_half_done(site):
    write({"title.basics.tsv.gz": gzip.compress(os.urandom(9999))[:5000]}, site[0])
    with pytest.raises(InputError, match="arrived damaged"):
        recbandit.build("imdb")


def test_with_no_network_the_message_says_what_to_put_where():
    with pytest.raises(
        InputError, match=r"download \S+ml-25m.zip and put it in \S+datasets/ml-25m"
    ):
        recbandit.build("ml-25m")
