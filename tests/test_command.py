import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import klados
from klados._cli.app import main
from tests.samples import blobs, customers, same_groups

TABLE, GROUPS = customers()
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
X, BLOBS = blobs(300, 8, 3)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a scratch folder, and gives what it printed or its error."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(CLEAN, encoding="utf-8")

    def run(line, *, fails=False):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        assert bool(stop.value.code) == fails, stop.value.code
        assert not fails or "\n" not in stop.value.code
        return stop.value.code if fails else capsys.readouterr().out

    return run


def test_cluster_writes_rows_a_model_and_a_report_and_predict_agrees(run, tmp_path):
    assert "3 segments of 90 rows" in run("cluster in.csv --out out.csv --save m --report r.html")
    written = (tmp_path / "out.csv").read_text("utf-8")
    assert [line.rsplit(",", 2)[0] for line in written.splitlines()] == CLEAN.splitlines()
    assert_array_equal(pd.read_csv("out.csv").cluster, GROUPS)
    assert "data:image/png" in (tmp_path / "r.html").read_text("utf-8")
    assert run("predict m in.csv") == written


SAVED = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "those with a title": "Cars, 1993\n\n" + TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "CRLF and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "a title": "Customers, 2024\n\n" + CLEAN,
    "a padded title": "Customers,,,,,,,\n,,,,,,,\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n"),
    "a total and a remark": CLEAN + "Total,,3600,4000000,,,,\nSource: the till\n",
    "a repeated header": CLEAN.replace("\n0050", "\n" + CLEAN.split("\n")[0] + "\n0050"),
    "other dates": TABLE.to_csv(index=False, date_format="%d/%m/%Y"),
    "a sep line": "sep=,\n" + CLEAN,
    "a line of units": CLEAN.replace("\n", "\n,,years,NZD,,,,\n", 1),
    "all quoted": TABLE.to_csv(index=False, quoting=1),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(run, tmp_path, way):
    (tmp_path / "odd.csv").write_bytes(SAVED[way].encode())
    run("cluster in.csv --out clean.parquet")
    run("cluster odd.csv --out odd.parquet")
    columns = ["customer_id", "cluster", "anomaly"]
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(f"{n}.parquet")[columns] for n in ("clean", "odd"))
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_can_be_given(run, tmp_path, encoding):
    (tmp_path / "odd.csv").write_text(CLEAN, encoding=encoding)
    assert "--encoding" in run("cluster odd.csv", fails=True)
    assert run(f"cluster odd.csv --encoding {encoding}") == run("cluster in.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ('a,b\n1,"x\n2,y\n3,z\n', "quotes"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "more cells than the header"),
        ("a;b\n1.234;5\n2.500;7\n999;1\n", "1.234 could be"),
        ("a,b\n01/02/2024,5\n03/04/2024,7\n", "--day-first"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_cause(run, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    assert cause in run("cluster bad.csv", fails=True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cluster absent.csv", "does not exist"),
        ("cluster in.csv -k 900", "n_clusters=900"),
        ("cluster in.csv --on cupy:99", "not usable"),
        ("cluster in.csv --role agee=drop", "no column 'agee'"),
        ("cluster in.csv --out ./in.csv", "never overwrites"),
        ("cluster in.csv --report link.csv", "never overwrites"),
        ("pca in.csv --save in.csv", "never overwrites"),
        ("predict in.csv in.csv", "not a klados model"),
    ],
)
def test_a_bad_option_gets_one_line_and_harms_nothing(run, tmp_path, line, cause):
    (tmp_path / "link.csv").hardlink_to(tmp_path / "in.csv")
    assert cause in run(line, fails=True)
    assert (tmp_path / "in.csv").read_text("utf-8") == CLEAN


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors", "x.parquet"])
def test_embeddings_are_streamed(run, name):
    np.save("x.npy", X)
    safetensors.numpy.save_file({"x": X}, "x.safetensors")
    pd.DataFrame({"id": range(300), "vector": list(X)}).to_parquet("x.parquet")
    run(f"cluster {name} --metric euclidean --out labels.npy --save m")
    assert same_groups(np.load("labels.npy"), BLOBS)
    run(f"predict m {name} --out again.csv")
    assert_array_equal(pd.read_csv("again.csv").cluster, np.load("labels.npy"))
    assert ("id" in pd.read_csv("again.csv")) == (name == "x.parquet")
    run(f"pca {name} -n 2 --out z.npy")
    assert_allclose(np.load("z.npy"), klados.PCA(2).fit_transform(X), atol=1e-8)


def test_predict_takes_a_model_that_was_saved_from_python(run):
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    klados.save(model := klados.KMeans(3).fit(frame), "m")
    frame[list("hgfedcba")].to_csv("x.csv", index=False)
    run("predict m x.csv --out y.npy")
    assert_array_equal(np.load("y.npy"), model.labels_)


def test_predict_says_which_lines_it_passed_over(run, tmp_path, capsys):
    run("cluster in.csv -k 2 --save m")
    (tmp_path / "odd.csv").write_text(SAVED["a total and a remark"], encoding="utf-8")
    with pytest.raises(SystemExit, match="0"):
        main(["predict", "m", "odd.csv"])
    printed = capsys.readouterr()
    assert "closing line that begins 'Total'" in printed.err
    assert len(printed.out.splitlines()) == len(CLEAN.splitlines())


def test_choose_k_pca_and_backends(run):
    assert "k=3. " in run("choose-k in.csv --max-k 6")
    assert "Left out 'name'" in run("pca in.csv -n 2 --out z.csv")
    assert list(pd.read_csv("z.csv"))[-3:] == ["country", "pca0", "pca1"]
    assert run("backends").startswith("numpy\n")


def test_help_loads_no_array_library():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "klados", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "choose-k" in shown.stdout
    assert "numpy" not in shown.stderr
