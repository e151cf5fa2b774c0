import functools
import gzip
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

import recbandit
from recbandit import InputError
from recbandit_envs.core.home import home, output_location
from recbandit_envs.core.location import Location
from recbandit_envs.datasets import downloads
from support import write


@pytest.mark.parametrize("options", [{}, {"reward": "fitted"}, {"task": "genres"}])
def test_a_saved_environment_opens_whole(ratings, options):
    env = recbandit.build(ratings, **options)
    env.save("kept")
    loaded = recbandit.load("kept")
    assert loaded.describe() == json.loads(json.dumps(env.describe()))
    assert (loaded.arm_titles, loaded.user_ids) == (env.arm_titles, env.user_ids)


@pytest.mark.parametrize("name", ["notes.txt", "environment.json"])
def test_a_folder_of_other_files_is_left_alone(films, name):
    write({f"mine/{name}": "{}"})
    with pytest.raises(InputError, match="holds other files"):
        films.save("mine")
    assert [file.name for file in Path("mine").iterdir()] == [name]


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


def test_the_home_folder_is_kept_from_git_and_from_a_jobs_upload(monkeypatch):
    from ray._private.runtime_env.packaging import get_uri_for_directory

    monkeypatch.delenv("RECBANDIT_HOME")
    write({".recbandit/mlflow.db": "", "mine/spec.yaml": ""})
    folder, upload = home(), get_uri_for_directory(".", include_gitignore=True)
    (folder / "datasets/large.zip").write("data")
    assert get_uri_for_directory(".", include_gitignore=True) == upload
    listing = subprocess.check_output(
        "git init -q && git ls-files -o --exclude-standard", shell=True
    )
    assert listing.split() == [b"mine/spec.yaml"]
    monkeypatch.setenv("RECBANDIT_HOME", "mine")
    assert not home().holds(".gitignore")


def test_an_object_stores_options_stay_out_of_its_keys():
    file = Location.of("s3://bucket/key/?region=eu-west-1") / "file"
    assert (str(file), file.name) == ("s3://bucket/key/file?region=eu-west-1", "file")
    assert Location.of("other", file.parent) == Location.of(
        "s3://bucket/key/other?region=eu-west-1"
    )
    assert (file._path, file._fs.region) == ("bucket/key/file", "eu-west-1")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A download site on loopback: its folder, and the paths that were asked for."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def do_GET(self):
            busy = len(requests) < len(list(Path(self.directory).glob("busy-*")))
            return self.send_error(503) if busy else super().do_GET()

    folder = write({"index": ""}, "site")
    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("RECBANDIT_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("RECBANDIT_HOME", str(tmp_path / "home"))
    yield folder, requests
    server.shutdown()
    server.server_close()


def test_a_named_dataset_is_fetched_once_and_again_if_damaged(site, published, ratings, caplog):
    caplog.set_level("INFO", "recbandit")
    _, requests = site
    assert recbandit.build("ml-1m").digest == recbandit.build("ml-1m").digest
    assert requests == ["/ml-1m.zip"]
    assert "GroupLens" in caplog.text

    half = published.read_bytes()[:5000]
    Path("home/datasets/ml-1m/ml-1m.zip").write_bytes(half)
    assert recbandit.build("ml-1m").digest == recbandit.build(ratings).digest
    assert len(requests) == 2


def test_a_download_without_a_checksum_is_still_not_used_half_done(site):
    write({"title.basics.tsv.gz": gzip.compress(os.urandom(9999))[:5000]}, site[0])
    with pytest.raises(InputError, match="arrived damaged"):
        recbandit.build("imdb")


@pytest.fixture
def published(site, ratings, monkeypatch):
    archive = Path(shutil.make_archive(site[0] / "ml-1m", "zip", ratings))
    checksum = hashlib.md5(archive.read_bytes()).hexdigest()
    monkeypatch.setitem(downloads.DATASETS["ml-1m"].files, "ml-1m.zip", f"md5:{checksum}")
    monkeypatch.setattr(downloads, "RETRY_SECONDS", (0, 0))
    return archive


def test_a_busy_server_is_tried_again_and_then_quoted(site, published):
    folder, requests = site
    write({f"busy-{number}": "" for number in range(4)}, folder)
    with pytest.raises(InputError, match="the server answered 503 Service Unavailable"):
        recbandit.build("ml-1m")
    assert len(recbandit.build("ml-1m").user_ids) == 300
    with pytest.raises(InputError, match="answered 404"):
        recbandit.build("ml-100k")
    assert requests == ["/ml-1m.zip"] * 5 + ["/ml-100k.zip"]


@pytest.mark.parametrize("form", [str, Path.as_uri])
def test_a_mirror_may_be_a_folder(published, monkeypatch, form):
    monkeypatch.setenv("RECBANDIT_MIRROR", form(published.parent))
    assert len(recbandit.build("ml-1m").user_ids) == 300
    with pytest.raises(InputError, match="the mirror does not have it"):
        recbandit.build("ml-100k")


def test_with_no_network_the_message_says_what_to_put_where():
    with pytest.raises(
        InputError, match=r"download \S+ml-25m.zip and put it in \S+datasets/ml-25m"
    ):
        recbandit.build("ml-25m")
