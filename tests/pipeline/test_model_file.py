import json
import zipfile

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import clickwise
from clickwise.data.archive import write_archive
from clickwise.errors import ModelFileError
from clickwise.pipeline import model_size


@pytest.fixture(scope="module")
def site():
    return clickwise.simulate(400, 10, page_length=4)


@pytest.fixture(scope="module")
def model(site):
    return clickwise.fit(site.log, "dbn")


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.clickwise")
    return tmp_path / "model.clickwise"


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == member else content)


def test_a_fitted_model_judges_the_same_after_loading(model, path):
    assert_frame_equal(clickwise.load_model(path).judgments.table, model.judgments.table)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_text("page,query\n"),
        lambda path: rewrite(path, "state.json", lambda content: content.replace(b"dbn", b"ccm")),
        lambda path: rewrite(path, "manifest.json", lambda content: b"[]"),
        lambda path: write_archive(path, {"click_model": None}, 1),
        lambda path: path.unlink(),
    ],
    ids=["empty", "cut short", "a table", "edited", "no manifest", "other contents", "missing"],
)
def test_a_damaged_model_gets_a_clear_error(cli, site, path, damage):
    site.table.write_csv(log := path.with_name("log.csv"))
    damage(path)
    finished = cli("predict", path, log)
    assert finished.code == 2
    assert str(path) in finished.err
    assert "learn" in finished.err.lower()


def test_a_changed_byte_is_noticed_or_changes_nothing(model, site, path):
    content, expected = path.read_bytes(), model.click_model.predict(site.log)
    # The zip's directory, at the end, has no checksum of its own.
    places = [*range(0, len(content), 211), *range(len(content) - 130, len(content))]
    for place in places:
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x8C]) + content[place + 1 :])
        try:
            loaded = clickwise.load_model(path)
        except ModelFileError:
            continue
        assert (loaded.click_model.predict(site.log) == expected).all()


def test_a_later_format_asks_for_an_upgrade(path):
    rewrite(path, "manifest.json", lambda content: json.dumps(json.loads(content) | {"format_version": 99}))
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        clickwise.load_model(path)


@pytest.mark.parametrize("judged", [False, True], ids=["evidence", "judgments"])
def test_a_large_model_keeps_the_most_shown_pairs(model, site, tmp_path, monkeypatch, judged):
    model = clickwise.Model(model.click_model, model.judgments) if judged else model
    monkeypatch.setattr(model_size, "MAX_PAIRS", 12)
    model.save(tmp_path / "model")
    loaded = clickwise.load_model(tmp_path / "model")
    kept = loaded.judgments.table
    assert 8 <= kept.height <= 12
    left_out = model.judgments.table.join(kept, on="doc", how="anti")
    assert left_out["impressions"].max() < 2 * kept["impressions"].min()
    assert not judged or f"{kept.height} most shown" in loaded.judgments.notes[-1]
    same = loaded.click_model.attractiveness(site.log) == model.click_model.attractiveness(site.log)
    assert np.array_equal(same, site.table["doc"].is_in(kept["doc"].implode()))
