import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import klados
from klados import TableEncoder
from tests.samples import customers, same_groups

TABLE, GROUPS = customers()
FEATURES = [
    "age",
    "income",
    "plan=Basic",
    "plan=Gold",
    "plan=None",
    "active=False",
    "active=True",
    "joined",
]
every_library = pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.from_pandas, lambda t: pa.Table.from_pandas(t, preserve_index=False)],
    ids=["pandas", "polars", "pyarrow"],
)


def standard(values):
    values = np.asarray(values, float)
    return np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))


@every_library
def test_each_kind_of_column_is_encoded_or_left_out(convert):
    encoder = TableEncoder()
    encoded = encoder.fit_transform(convert(TABLE))
    assert type(encoded) is type(convert(TABLE))
    assert list(encoder.get_feature_names_out()) == FEATURES
    for name in ("age", "income"):
        assert_allclose(encoded[name], standard(TABLE[name]), atol=1e-6)
    assert_allclose(encoded["joined"], standard(TABLE.joined.astype("int64")), atol=1e-6)
    assert_array_equal(encoded["plan=None"], TABLE.plan == "None")
    remarks = encoder.report().set_index("column").remark
    assert "identifiers" in remarks["name"]
    assert remarks["country"] == "constant"
    assert remarks["income"].startswith("1 missing")


@every_library
def test_one_new_row_with_an_unseen_category_gets_the_same_columns(convert):
    encoder = TableEncoder().fit(TABLE)
    new = TABLE[:1].assign(plan="Platinum", age=None, extra=1).drop(columns="name")
    encoded = np.asarray(
        encoder.transform(convert(new[new.columns[::-1]].rename(columns=str.upper)))
    )
    expected = encoder.transform(TABLE[:1]).assign(age=0, **{"plan=None": 0})
    assert_array_equal(encoded, expected)
    with pytest.raises(ValueError, match=r"lacks the columns \['age'\]"):
        encoder.transform(TABLE.drop(columns="age"))


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("row", range(5, 45), "drop"),
        ("CustomerID", np.arange(40) // 2 * 977, "drop"),
        ("phone", 5550000000 + np.arange(40) ** 4, "drop"),
        ("comment", [f"a remark about visit {i}" for i in range(40)], "drop"),
        ("tags", [[1, 2]] * 40, "drop"),
        ("nothing", [None] * 40, "drop"),
        ("paid", np.arange(40) ** 2, "number"),
        ("no of visits", np.arange(40) % 17, "number"),
        ("wait", pd.to_timedelta(np.arange(40) % 7, "h"), "number"),
        ("height", ["unknown", *map(str, np.arange(39) / 7)], "number"),
        ("cylinders", ["rotary", *"468" * 13], "category"),
        ("zip", ["01234", "98765"] * 20, "category"),
        ("answer", [True, None, False, True] * 10, "category"),
        ("size", pd.Categorical(["S", None, "L", "S"] * 10), "category"),
        ("day", [datetime.date(2024, 1, 1 + i % 28) for i in range(40)], "date"),
    ],
)
def test_the_role_that_suits_a_column(name, values, role):
    table = pd.DataFrame({name: values, "x": np.linspace(0, 1, 40)})
    encoder = TableEncoder()
    assert np.isfinite(encoder.fit_transform(table)).all(axis=None)
    assert encoder.roles_[name] == role


@every_library
@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", "0.25", "NA"],
        ["1,234.50", "(2)", " .25 ", ""],
        ["1.234,5", "2-", "0,25", "n/a"],
        ["$1 234.5", "\u22122", "2.5E-1", None],
    ],
)
def test_numbers_however_they_are_written(convert, cells):
    encoded = TableEncoder().fit_transform(convert(pd.DataFrame({"x": cells})))
    assert_allclose(encoded["x"], standard([1234.5, -2, 0.25, np.nan]), atol=1e-6)


@pytest.mark.parametrize(
    "pattern",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z"],
)
def test_dates_however_they_are_written(pattern):
    encoded = TableEncoder().fit_transform(TABLE.assign(joined=TABLE.joined.dt.strftime(pattern)))
    assert_array_equal(encoded, TableEncoder().fit_transform(TABLE))


@pytest.mark.parametrize(
    ("cells", "option", "values"),
    [
        (["1,234", "2,500", "7"], {"decimal": ","}, [1.234, 2.5, 7]),
        (["01/02/2024", "02/02/2024", "01/03/2024"], {"day_first": True}, [0, 1, 29]),
    ],
)
def test_what_is_ambiguous_is_not_guessed(cells, option, values):
    with pytest.raises(ValueError, match=f"'x'.*{cells[0]}.*{next(iter(option))}"):
        TableEncoder().fit(pd.DataFrame({"x": cells}))
    assert_allclose(
        TableEncoder(**option).fit_transform(pd.DataFrame({"x": cells})).x,
        standard(values),
        atol=1e-6,
    )


def test_letter_case_and_spaces_make_no_new_category():
    encoder = TableEncoder().fit(pd.DataFrame({"c": ["Red", "red ", "RED", "blue", " Blue"]}))
    assert list(encoder.get_feature_names_out()) == ["c=blue", "c=Red"]


def test_the_user_overrules():
    encoder = TableEncoder({"age": "category", "income": "drop"}).fit(TABLE)
    assert {"age=25", "age=65"} <= set(encoder.get_feature_names_out())
    assert "income" not in encoder.get_feature_names_out()
    for roles, message in [
        ({"agee": "drop"}, "no column 'agee'"),
        ({"age": "x"}, "role of 'age'"),
        ({"name": "number"}, "'name' should hold numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            TableEncoder(roles).fit(TABLE)


def test_infinity_and_a_table_of_nothing_useful_are_named():
    with pytest.raises(ValueError, match="'x' has infinity at row 1"):
        TableEncoder().fit(pd.DataFrame({"x": [0.5, np.inf, 2]}))
    with pytest.raises(ValueError, match="No column can be used"):
        TableEncoder().fit(TABLE[["name", "country"]])


def test_it_saves_inside_a_pipeline(tmp_path):
    klados.save(make_pipeline(TableEncoder(), klados.KMeans(3)).fit(TABLE), tmp_path / "m")
    labels = klados.load(tmp_path / "m").predict(TABLE)
    assert labels.index.equals(TABLE.index)
    assert same_groups(labels.to_numpy(), GROUPS)
