import pytest

from vdp_control import InputError
from vdp_control.reading import tables

PLAIN = "t,x,y\n0,0.25,-1.5\n1.5,2,0.125\n"
COLUMNS = {"x": [[0, 1.5], [0.25, 2]], "y": [[0, 1.5], [-1.5, 0.125]]}


@pytest.fixture
def read(tmp_path):
    def read(content, names=("x", "y"), **options):
        path = tmp_path / "a.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        columns = tables.read_columns(path, names, **options)
        return {name: [part.tolist() for part in points] for name, points in columns.items()}

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",\n,,,\n\n"),
        PLAIN.replace("-", "\N{MINUS SIGN}"),
        PLAIN.replace("-", "\N{MINUS SIGN}").removeprefix("t,x,y\n"),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
        "2026-03-01, 12:30, lap 3\n" + PLAIN.replace(",", ";"),
        "Lap 3\nDate,2026-03-01,12:30\nRate,50\n\n" + PLAIN,
        "# " + PLAIN + "# 2 rows, 3 columns\n",
        "# made by hand, 2 rows\n" + PLAIN.removeprefix("t,x,y\n"),
        PLAIN.replace("t,x,y", "Time (s),X [m],ref.y"),
        PLAIN.replace("t,x,y", "t,x (µm),y (°C)").encode("cp1252"),
        PLAIN.replace("t,x,y", "t,x,y\ns,m,m"),
        ',y,note,t,x\n0,-1.5,"a, b",0,0.25\n1,1.25e-1,,1.5,+2\n',
        '"t","x","y"\n"0","0.25","-1.5"\n"1.5","2","0.125"',
        "timestamp,x,y\n1700000000,0.25,-1.5\n1700000001.5,2,0.125\n",
    ],
)
def test_as_people_and_programs_save_it(read, content):
    assert read(content) == COLUMNS


@pytest.mark.parametrize("gap", ["", "nan"])
@pytest.mark.parametrize("header", ["t,x,y\n", ""])
def test_each_column_skips_its_own_gaps(read, header, gap):
    found = read(f"{header}0,{gap},1\n1,2,{gap}\n2,3,4\n")
    assert found == {"x": [[1, 2], [2, 3]], "y": [[0, 2], [1, 4]]}


def test_a_lone_column_serves_any_name_but_another_of_the_problem(read):
    assert read("t,height\n0,1\n", ["x"], others=["y"]) == {"x": [[0], [1]]}
    with pytest.raises(InputError, match="unknown column 'x'"):
        read("t,y\n0,1\n", ["x"], others=["y"])


def test_names_that_differ_by_case_alone(read):
    assert read("time,T,t\n0,1,2\n", ["t", "T"]) == {"t": [[0], [2]], "T": [[0], [1]]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        ("t,x,y\n", "no rows of numbers"),
        (b"PK\3\4\0\0\1\0\0", "is not text"),
        ("0,1\n", "2 columns and no header; head them t, x, y"),
        ("t,x\n0,1\n", "unknown column 'y'"),
        ("t,x,ÿ\n0,1,2\n".encode("cp1252"), "save it in UTF-8"),
        ("step,x,y\n0,1,2\n", "no column is headed t or time"),
        ("t,x,x,y\n0,1,2,3\n", "two columns for x"),
        ("t,x,y\n0,1,\n", "the column for y is empty"),
        ("t,x,y\n,1,2\n", "line 2: the time is missing"),
        ("t,x,y\n1,1,2\n\n0,1,2\n", "line 4: the time goes back"),
        ("t (ms),x,y\n0,1,2\n", "times are in ms"),
        ("t,x,y\n[min],m,m\n0,1,2\n", "times are in min"),
        ("%time,x,y\n1700000000000000000,1,2\n", "line 2: the time is too large"),
        ("t,x,y (deg)\n0,1,90\n", "y is in degrees"),
        ("t,x,y\n0,0,5,1,5\n", "line 2: has 5 cells, for 3 columns"),
        ("t,x,y\n12:00:00,1,2\n", "line 2: '12:00:00' is not a plain number"),
        ("t,x,y\nn/a,n/a,2\n1,1,1\n", "line 2: 'n/a'"),
        ("t,x,y\n0,1,2\n#REF!,1,2\n", "line 3: '#REF!'"),
        ("0,#DIV/0!,n/a\n1,1,1\n", "line 1: '#DIV/0!'"),
        ("t,x,y\n0,inf,2\n", "line 2: 'inf'"),
        ('t,x,y\n0,"1,250",2\n', "line 2: '1,250'"),
        ("t;x;y\n0,5;1.250;2\n", "one decimal mark throughout"),
    ],
)
def test_mistakes(read, content, message):
    with pytest.raises(InputError, match=f"a.csv: .*{message}"):
        read(content, angles=["y"])


def test_a_file_that_is_missing_or_too_large(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"cannot read .*No such file"):
        tables.read_columns(tmp_path / "b.csv", ["x"])
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read(PLAIN)
