import itertools

import numpy as np
import pytest

from hzlib.ed.exact import lowest_energies
from tests.dense import HALF_PAULI, dense_matrix, operator

CLEAN = "i,j,J\n0,1,1.5\n1,2,-0.25\n"


def couplings(system):
    return system.exchange[:, 0, 0].tolist()


def test_a_full_row_is_its_formula(read):
    rng = np.random.default_rng(0)
    coupling, dm, field = rng.normal(size=(3, 3)), rng.normal(size=3), rng.normal(size=3)
    names = ["J" + a + b for a, b in itertools.product("xyz", repeat=2)] + ["Dx", "Dy", "Dz"]
    rows = [
        ["i", "j", *names, "hx", "hy", "hz"],
        [7, 3, *coupling.ravel(), *dm, "", "", ""],
        [7, "", *[""] * 12, *field],
    ]
    system = read("\n".join(",".join(map(str, row)) for row in rows))
    of_7, of_3 = ([operator(2, {site: spin}) for spin in HALF_PAULI] for site in (1, 0))
    expected = sum(coupling[a, b] * of_7[a] @ of_3[b] for a in range(3) for b in range(3))
    for c, a, b in (0, 1, 2), (1, 2, 0), (2, 0, 1):
        expected += dm[c] * (of_7[a] @ of_3[b] - of_7[b] @ of_3[a]) + field[c] * of_7[c]
    np.testing.assert_allclose(dense_matrix(system), expected, atol=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "I,J,J\n0,1,1.5\n1,2,-0.25",
        "i,j,j\n0,1,1.5\n1,2,-0.25",
        "I,J,j\n0,1,1.5\n1,2,-0.25",
        "J,j,i\n1.5,1,0\n-0.25,2,1",
        "J,i,j\n1.5,0,1\n-0.25,1,2",
        "j,i,J\n1,0,1.5\n2,1,-0.25",
        "Source,Target,Weight\n0,1,1.5\n1,2,-0.25",
        "source\ttarget\tj\n0\t1\t1.5\n1\t2\t-0.25",
        "i;j;J\n0;1;1,5\n1;2;-0,25\n;;\n;;",
        "sep=;\ni;j;J (meV);\n0;1;1,500;\n1;2;-0,25;",
        "i\tj\tJ\n0\t1\t1,5\n1\t2\t-2,5E-01",
        '"i","j","J"\n"0", "1" ,"1,5"\n"1","2","-0,25"',
        "  i   j   J [K]\n ---  --- ---\n  0   1   3/2  # strong\n\n  1   2  -.25",
        "# i j J\n0.0e+00 1.0e+00 1.5e+00\n1.0e+00 2.0e+00 -2.5e-01",
        "# i,j,J\n0 1 1.5\n#0 2 7\n1 2 -0.25",
        "| i | j | J |\n|---|---|---|\n| 0 | 1 | 1.5 |\n| 1 | 2 | -0.25 |",
        ",i,j,J\n0,0,1,1.5\n1,1,2,-0.25",
        'Sample: 12,,\nJ for i j\n,,\nkind,i,j,J,note\nnn,0,1,1.5,"a,\nb"\n,,\nnn,1,2,-0.25,a, b',
        "Table1 [3]\n" + CLEAN,
        "[draft] couplings\ni,j,J\n,,meV\n0,1,1.5\n1,2,-0.25",
        "i j J kind from_paper checked remark\n0 1 1.5 a b c d\n1 2 -0.25 a b c d",
        "i j J remark\n0 1 1.5 along the chain\n1 2 -0.25",
        "i,j,Jx,Jy,Jz\n0,1,1.5,1.5,1.5\n1,2,-0.25,-0.25,-0.25",
        "# convention: pauli\ni,j,J\n0,1,0.375\n1,2,-0.0625",
    ],
)
def test_a_table_as_people_save_it_is_the_clean_table(read, text):
    system = read(text)
    assert system.fingerprint == read(CLEAN).fingerprint
    assert (system.nodes, system.warnings) == (None, ())


@pytest.mark.parametrize(
    ("labels", "nodes"),
    [
        ((1, 2, 3), (1, 2, 3)),
        ((-1, 9, 10), (-1, 9, 10)),
        (("Cu1", "cu2", "Cu10"), ("Cu1", "cu2", "Cu10")),
        (("1d2", "Na", "O"), ("1d2", "Na", "O")),
    ],
)
def test_sites_are_labels_in_natural_order(read, labels, nodes):
    a, b, c = labels
    system = read(f"i,j,J\n{c},{b},-0.25\n{b},{a},1.5")
    assert (system.nodes, system.fingerprint) == (nodes, read(CLEAN).fingerprint)


@pytest.mark.parametrize(
    "text",
    [
        "i,j,J,hx,hy,hz\n0,1,1\n1,,,0.5,0,2",
        "i,j,J,hx,hy,hz\n0,1,1,0,0,0\n1,,0,0.5,,2",
        "i j J hx hy hz\n0 1 1\n1 0.5 0 2",
        "i j J hx hz\n0 1 1 - -\n1 - - 0.5 2",
        "i,j,Jx,Jy,Jz\n0,1,1,1,1\n1,,0.5,0,2",
    ],
)
def test_a_row_with_no_j_is_a_field(read, text):
    system = read(text)
    np.testing.assert_array_equal(system.field, [[0, 0, 0], [0.5, 0, 2]])
    np.testing.assert_array_equal(system.exchange, [np.eye(3)])


def test_a_table_may_hold_only_fields_and_they_may_multiply_pauli_matrices(read):
    assert lowest_energies(read("i,hx,hz\na,3,4", convention="pauli"))[0] == pytest.approx(-5)


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        (CLEAN + "\n1,0,1.5", "line 5", "sites 1 and 0 are already coupled on line 2"),
        (CLEAN + "2,2,1", "line 4", "coupled to itself"),
        (CLEAN + "2,3,nan", "line 4, column J", "not a number"),
        (CLEAN + "2,3,1e999", "line 4, column J", "not a finite number"),
        (CLEAN + "2,3,#REF!", "line 4, column J", "not a number"),
        (CLEAN + "2,3,1_0", "line 4, column J", "not a number"),
        (CLEAN + "2,3,1+2j", "line 4, column J", "not Hermitian"),
        (CLEAN + "#REF!,3,1", "line 4", "site i is missing"),
        (CLEAN + "2,3,", "line 4", "--default-weight"),
        (CLEAN + "2,,1", "line 4", "has J but no j"),
        (CLEAN + "2,0.5,1", "line 4, column j", "cannot label a site"),
        (CLEAN + "2,3,1,5", "line 4", "decimal commas"),
        (CLEAN + "Exported today", "line 4", "no j and no hx hy hz"),
        ('i,j,J,note\n0,1,1,"open\n1,2,1,x', "line 2", "quotation marks"),
        ("i,j,J,Dz\n0,1,,0.5", "line 2", "no J or weight"),
        ("i,j,J\n", "line 1", "no rows"),
        ("i,j,J\na,b,strong", "line 2, column J", "not a number"),
        ("i,j,k,J\n0,1,2,1", "line 1", "three sites"),
        ("i,j,J,J2\n0,1,1,2", "line 1", "'J2' is not read"),
        ("i,j,Jx,Jx\n0,1,1,2", "line 1", "both give Jx"),
        ("i,j,Jx,Jy,Jz\n0,1,1,1", "line 2", "Jz is missing"),
        ("i,j,J,Jz\n0,1,1,2", "line 2", "has J and Jz"),
        ("i,j,J,hz\n0,1,1,2", "line 2", "a bond's row cannot give hz"),
        ("i,j,hz\n0,,1\n0,,1", "line 3", "already has a field on line 2"),
        ("i j J hx hz\n0 1 1", "line 2", "a bond or a field"),
        ("i\tj\tJ\n0\t1\t1,234", "line 2, column J", "--decimal"),
        ("i;j;J\n0;1;0,5\n1;2;1.234", "line 3, column J", "--decimal"),
        ("i;j;J\n0;1;0.5\n1;2;1,234", "line 3, column J", "--decimal"),
        ("0 1 1.5\n1 2 1", "line 1", "--format table"),
        ("a b 1.5\nb c 1", "line 1", "--format table"),
        ("0,1,1\n" + CLEAN, "line 1", "above the header on line 2"),
        (CLEAN + CLEAN, "line 4, column J", "'J' is not a number"),
        ("first,second,value\n0,1,1", "line 1", "needs a header"),
        ("Dear reader", "line 1", "not a known format"),
    ],
)
def test_a_bad_table_is_named_with_its_place(refusal, text, place, cause):
    message = refusal(text)
    assert message.startswith(f", {place}:")
    assert cause in message


def test_options_settle_what_a_table_leaves_open(read):
    thousands = "i\tj\tJ\n0\t1\t1,234"
    assert couplings(read(thousands, decimal="comma")) == [1.234]
    assert couplings(read(thousands, decimal="point")) == [1234]
    assert couplings(read("i;j;J\n0;1;-1.234,5\n1;2;1\u00a0234,5")) == [-1234.5, 1234.5]
    assert couplings(read("a b 1.5\nb c 1", format="table")) == [1.5, 1]
    assert couplings(read("0,1\n1,2", format="table", default_weight=2)) == [2, 2]
    assert couplings(read(CLEAN + "1,0,1.5", duplicates="once")) == [1.5, -0.25]
    assert couplings(read(CLEAN + "1,0,1.5", duplicates="sum")) == [3, -0.25]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (CLEAN + "2,O,1", "some have names: O"),
        (CLEAN + "2,33,1", "only 4 of them occur"),
        ("i,j,J\na,b,1\nB,c,1", "letter case"),
    ],
)
def test_what_may_be_a_slip_gets_a_warning(read, text, warning):
    assert warning in read(text).warnings[0]


def test_a_long_table_keeps_its_rows_and_line_numbers(read, refusal):
    text = "i,j,J\n" + "".join(f"s{k},s{k + 1},{k}\n" for k in range(10_000))
    assert couplings(read(text)) == list(range(10_000))
    assert "line 10002: sites 's9001' and 's9000'" in refusal(text + "s9001,s9000,1")


def test_the_energy_of_a_gset_file_gives_its_maximum_cut(read):
    rng = np.random.default_rng(0)
    edges = [(i, j, rng.integers(-2, 5)) for i, j in itertools.combinations(range(7), 2)][::2]
    rows = "".join(f"{j + 1} {i + 1} {w}\n" for i, j, w in edges)
    system = read(f"# rudy\n# i j w\n8 {len(edges)}\n{rows}")
    sides = itertools.product([0, 1], repeat=7)
    best = max(sum(w for i, j, w in edges if side[i] != side[j]) for side in sides)
    assert system.n_sites == 8
    assert system.cut_offset - lowest_energies(system)[0] == pytest.approx(best)


def test_a_gset_file_may_have_a_title_repeats_or_no_weights(read):
    assert read("Instance: G0\n2 2\n1 2 3\n2 1 3", duplicates="once").cut_offset == 1.5
    assert read("3 2\n1 2\n2 3", default_weight=1).cut_offset == 1
    assert read("3 0").n_sites == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2\n1 2 1", "line 1: as `n m` of a Gset file, this promises 2 edges, but 1 follow"),
        ("3 1\n0 2 1", "line 2: vertex 0 is out of range"),
        ("3 1\n2 2 1", "line 2: site 2 is coupled to itself"),
        ("3 2\n1 2 1\n2 1 1", "line 3: sites 2 and 1 are already coupled on line 2"),
        ("3 2\n1 2 1\n2 3", "line 3: '2 3' is not a row `i j w`. Give the weight"),
    ],
)
def test_a_bad_gset_file_is_named_with_its_place(refusal, text, message):
    assert message in refusal(text)
